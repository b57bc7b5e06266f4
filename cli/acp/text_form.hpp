// Editors change the line endings, the BOM and the last newline of what passes through them.
#pragma once

#include "../text/json.hpp"

namespace acp {

inline constexpr std::string_view utf8_bom = "\xEF\xBB\xBF";

// Whether an editor can hold it. The two ways of writing JSON differ only on bytes that are not UTF-8.
inline bool is_text(const std::string& bytes) {
    if (bytes.find('\0') != std::string::npos || starts_with(bytes, "%PDF-")) return false;
    const ma::Json json = bytes;
    return to_line(json) == json.dump(-1, ' ', false, ma::Json::error_handler_t::ignore);
}

// Without a BOM, and with LF for each CRLF and CR.
inline std::string in_plain_form(std::string_view text) {
    if (starts_with(text, utf8_bom)) text.remove_prefix(utf8_bom.size());
    std::string plain;
    plain.reserve(text.size());
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text.compare(at, 2, "\r\n") == 0) continue;
        plain += text[at] == '\r' ? '\n' : text[at];
    }
    return plain;
}

// It is the same for texts that differ only in what editors change.
using Gist = std::size_t;

inline Gist gist_of(std::string_view text) {
    std::string plain = in_plain_form(text);
    plain.erase(plain.find_last_not_of('\n') + 1);
    return std::hash<std::string>()(plain);
}

// `text` with the BOM of `file`, and with CRLF if most of its lines have that. A text that has a CRLF comes
// from an editor that keeps line endings, so its own stay.
inline std::string in_form_of(std::string_view file, std::string_view text) {
    std::size_t newlines = 0;
    std::size_t crlfs = 0;
    for (std::size_t at = 0; at < file.size(); ++at) {
        if (file[at] == '\n') ++newlines;
        if (file.compare(at, 2, "\r\n") == 0) ++crlfs;
    }
    const bool needs_crlf = 2 * crlfs > newlines && text.find("\r\n") == std::string_view::npos;
    std::string formed;
    if (starts_with(file, utf8_bom) && !starts_with(text, utf8_bom)) formed = utf8_bom;
    for (const char c : text) {
        if (c == '\n' && needs_crlf) formed += '\r';
        formed += c;
    }
    return formed;
}

// Takes out of `text` what in_form_of() has added to the editor's `buffer`, as the editor adds it again.
inline std::string in_form_of_buffer(std::string_view buffer, std::string_view text) {
    if (starts_with(text, utf8_bom) && !starts_with(buffer, utf8_bom)) text.remove_prefix(utf8_bom.size());
    if (buffer.find("\r\n") != std::string_view::npos) return std::string(text);
    std::string formed;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text.compare(at, 2, "\r\n") != 0) formed += text[at];
    }
    return formed;
}

}  // namespace acp
