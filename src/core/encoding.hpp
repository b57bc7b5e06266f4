// The encodings of text files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/text.hpp"

namespace mini_agent::detail {

enum class Encoding { utf8, utf16le, utf16be, binary };

// How a text file is saved.
struct TextForm {
    Encoding encoding = Encoding::utf8;
    bool bom = false;
    bool cr_endings = false;  // lines end with CR alone
};

// The unsigned number in `size` bytes at `at`. Bytes past the end count as 0.
inline std::uint32_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian) {
    std::uint32_t number = 0;
    for (std::size_t i = 0; i < size; ++i) {
        const std::size_t index = at + (big_endian ? i : size - 1 - i);
        number = number << 8 | (index < bytes.size() ? static_cast<unsigned char>(bytes[index]) : 0U);
    }
    return number;
}

// Turns each CR that no LF follows into LF.
inline std::string cr_to_lf(std::string text) {
    for (std::size_t at = text.find('\r'); at != npos; at = text.find('\r', at + 1)) {
        if (text[at + 1] != '\n') text[at] = '\n';
    }
    return text;
}

// Turns a file, in pieces, into UTF-8 that is not mended, without a BOM, and with LF for CR endings.
class TextDecoder {
public:
    explicit TextDecoder(const TextForm& form) : form_(form) {}

    std::string decode(std::string bytes, bool last) {
        if (form_.encoding != Encoding::utf8) bytes = from_utf16(bytes, last);
        if (std::exchange(form_.bom, false)) bytes.erase(0, utf8_bom.size());
        return form_.cr_endings ? cr_to_lf(std::move(bytes)) : std::move(bytes);
    }

    bool was_valid() const { return valid_; }

private:
    // Lone surrogates become U+FFFD.
    std::string from_utf16(std::string_view bytes, bool last) {
        const bool big_endian = form_.encoding == Encoding::utf16be;
        pending_ += bytes;
        std::string text;
        std::size_t at = 0;
        for (; at + (last ? 2 : 4) <= pending_.size(); at += 2) {
            const std::uint32_t unit = number_at(pending_, at, 2, big_endian);
            const std::uint32_t next =
                at + 4 <= pending_.size() ? number_at(pending_, at + 2, 2, big_endian) : 0;
            if (is_high_surrogate(unit) && is_low_surrogate(next)) {
                append_char(text, from_surrogates(unit, next));
                at += 2;
            } else {
                const bool is_lone = is_high_surrogate(unit) || is_low_surrogate(unit);
                valid_ = valid_ && !is_lone;
                append_char(text, is_lone ? 0xFFFD : unit);
            }
        }
        pending_.erase(0, at);
        if (last && !pending_.empty()) {
            valid_ = false;
            append_char(text, 0xFFFD);
        }
        return text;
    }

    TextForm form_;
    bool valid_ = true;
    std::string pending_;
};

inline bool is_pdf(std::string_view start) { return starts_with(start, "%PDF-"); }

static Encoding detect_encoding(std::string_view start) {
    const bool utf32 = starts_with(start, std::string_view("\xFF\xFE\0\0", 4));
    if (starts_with(start, "\xFF\xFE") && !utf32) return Encoding::utf16le;
    if (starts_with(start, "\xFE\xFF")) return Encoding::utf16be;
    const bool has_nul = start.substr(0, 8192).find('\0') != npos;
    return has_nul || is_pdf(start) ? Encoding::binary : Encoding::utf8;
}

// Judges by the start of a file. UTF-16 has a BOM. A PDF is binary, and so is any other file with a NUL.
inline TextForm detect_form(std::string_view start) {
    TextForm form{detect_encoding(start)};
    if (form.encoding == Encoding::binary) return form;
    const std::string decoded =
        form.encoding == Encoding::utf8 ? "" : TextDecoder(form).decode(std::string(start), true);
    if (form.encoding != Encoding::utf8) start = decoded;
    form.bom = starts_with(start, utf8_bom);
    // An editor may have added one LF at the end. Among other LFs, a CR is text, as it is for grep and sed.
    if (ends_with(start, "\r\n")) {
        start.remove_suffix(2);
    } else if (ends_with(start, "\n")) {
        start.remove_suffix(1);
    }
    form.cr_endings = !contains(start, "\n") && contains(start, "\r");
    return form;
}

// Such as "UTF-16 and CRLF line endings", or "" for plain UTF-8. `endings` is their name, or "" for LF.
inline std::string describe_form(const TextForm& form, const std::string& endings) {
    Strings traits;
    if (form.encoding != Encoding::utf8) {
        traits.emplace_back("UTF-16");
    } else if (form.bom) {
        traits.emplace_back("a BOM");
    }
    if (!endings.empty()) traits.push_back(endings + " line endings");
    return join_with(traits, " and ");
}

inline std::string encode_utf16(std::string_view text, Encoding encoding) {
    std::string bytes;
    const auto put = [&](char32_t unit) {
        bytes += static_cast<char>(encoding == Encoding::utf16be ? unit >> 8 : unit);
        bytes += static_cast<char>(encoding == Encoding::utf16be ? unit : unit >> 8);
    };
    while (!text.empty()) {
        const char32_t code = pop_char(text);
        if (code == not_a_char) {
            put(0xFFFD);
        } else if (code < 0x10000) {
            put(code);
        } else {
            put(0xD800 + ((code - 0x10000) >> 10));
            put(0xDC00 + (code & 0x3FF));
        }
    }
    return bytes;
}

}  // namespace mini_agent::detail
