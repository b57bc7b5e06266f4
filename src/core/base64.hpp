// Base64. OpenSSL has it too, but only net/ may depend on that.
#pragma once

#include <string>
#include <string_view>

#include "core/encoding.hpp"

namespace mini_agent::detail {

static constexpr std::string_view base64_digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline std::string encode_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4, '=');
    for (std::size_t at = 0; at < bytes.size(); at += 3) {
        const std::uint32_t group = number_at(bytes, at, 3, true);
        for (std::size_t i = 0; i < 4 && at + i <= bytes.size(); ++i) {
            text[at / 3 * 4 + i] = base64_digits[group >> (18 - 6 * i) & 63];
        }
    }
    return text;
}

// It stops at the first character that is no digit.
inline std::string decode_base64(std::string_view base64) {
    std::string bytes;
    std::size_t group = 0;
    for (std::size_t i = 0; i < base64.size(); ++i) {
        const std::size_t digit = base64_digits.find(base64[i]);
        if (digit == npos) break;
        group = group << 6 | digit;
        if (i % 4 > 0) bytes += static_cast<char>(group >> (6 - i % 4 * 2));
    }
    return bytes;
}

}  // namespace mini_agent::detail
