// The image formats that the API takes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base64.hpp"
#include "core/encoding.hpp"
#include "core/failure.hpp"
#include "core/message.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// The largest image that every platform of the API takes.
inline constexpr std::size_t max_image_base64 = std::size_t{5} << 20;
inline constexpr std::size_t max_image_size = max_image_base64 / 4 * 3;
inline constexpr std::uint32_t max_image_side = 8000;

// The media type of a PNG, JPEG, GIF or WebP file that starts so, else "".
inline std::string_view image_media_type(std::string_view start) {
    if (starts_with(start, "\x89PNG\r\n\x1A\n")) return "image/png";
    if (starts_with(start, "\xFF\xD8\xFF")) return "image/jpeg";
    if (starts_with(start, "GIF87a") || starts_with(start, "GIF89a")) return "image/gif";
    if (starts_with(start, "RIFF") && start.size() >= 12 && start.substr(8, 4) == "WEBP") return "image/webp";
    return "";
}

using ImageSize = std::pair<std::uint32_t, std::uint32_t>;

static ImageSize jpeg_size(std::string_view bytes) {
    for (std::size_t at = 2; number_at(bytes, at, 1, true) == 0xFF;) {
        const std::uint32_t marker = number_at(bytes, at + 1, 1, true);
        const bool starts_frame =
            (marker & 0xF0) == 0xC0 && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
        if (starts_frame && at + 9 > bytes.size()) break;
        if (starts_frame) return {number_at(bytes, at + 7, 2, true), number_at(bytes, at + 5, 2, true)};
        at += marker == 0xFF ? 1 : 2 + number_at(bytes, at + 2, 2, true);
    }
    return {};
}

static ImageSize webp_size(std::string_view bytes) {
    const auto at = [&](std::size_t offset, std::size_t size) {
        return number_at(bytes, offset, size, false);
    };
    const std::string_view form = bytes.substr(12, 4);
    if (form == "VP8X") return {at(24, 3) + 1, at(27, 3) + 1};
    if (form == "VP8L") return {(at(21, 4) & 0x3FFF) + 1, (at(21, 4) >> 14 & 0x3FFF) + 1};
    if (form == "VP8 ") return {at(26, 2) & 0x3FFF, at(28, 2) & 0x3FFF};
    return {};
}

// The width and the height, or zeros if the file does not start as an image that gives them.
static ImageSize size_of_image(std::string_view start) {
    const std::string_view type = image_media_type(start);
    if (type == "image/png") return {number_at(start, 16, 4, true), number_at(start, 20, 4, true)};
    if (type == "image/gif") return {number_at(start, 6, 2, false), number_at(start, 8, 2, false)};
    if (type == "image/jpeg") return jpeg_size(start);
    if (type == "image/webp") return webp_size(start);
    return {};
}

// The same for a file in base64, of which it decodes little. Only a JPEG may have much before its size.
inline ImageSize size_of_encoded_image(std::string_view base64) {
    for (std::size_t length = 64;; length *= 8) {
        const std::string start = decode_base64(base64.substr(0, length));
        const ImageSize size = size_of_image(start);
        const bool may_come_later = size.first == 0 && image_media_type(start) == "image/jpeg";
        if (!may_come_later || length >= base64.size()) return size;
    }
}

// The longer side in pixels, or nothing if the file is damaged.
inline std::optional<std::uint32_t> image_longer_side(std::string_view bytes) {
    const bool is_cut_short = image_media_type(bytes) == "image/png" && !contains(bytes, "IEND");
    const auto [width, height] = size_of_image(bytes);
    if (is_cut_short || width == 0 || height == 0) return std::nullopt;
    return std::max(width, height);
}

// The block for the image file `name`. Fails if it is damaged or too large.
inline ImageBlock checked_image(const std::string& name, std::string_view bytes) {
    if (bytes.size() > max_image_size)
        fail(ErrorKind::file, name, " is too large an image: over 5 MB as base64");
    const std::optional<std::uint32_t> side = image_longer_side(bytes);
    if (!side) fail(ErrorKind::file, name, " begins like an image, but is damaged");
    if (*side > max_image_side)
        fail(ErrorKind::file, name, " is too large an image: over 8000 pixels a side");
    return {encode_base64(bytes), std::string(image_media_type(bytes))};
}

}  // namespace mini_agent::detail
