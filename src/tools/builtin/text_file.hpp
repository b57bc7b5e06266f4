// A whole text file in memory, for the tools that change one.
#pragma once

#include "core/encoding.hpp"
#include "core/text.hpp"
#include "tools/builtin/target.hpp"

namespace mini_agent::detail {

inline constexpr std::size_t max_text_size = max_version_size;

struct TextFile {
    // As a TextDecoder gives it, but with each lone CR as it is. Empty if there is a `fault`.
    std::string text;
    TextForm form;
    const char* fault = nullptr;  // why the file is no text, such as "it is binary"
    bool damaged_utf16 = false;   // `text` has U+FFFD for some of it
    std::string bytes{};          // as they were, if the journal is to keep them
    std::uint64_t size = 0;
};

// Of the characters beyond ASCII.
struct Utf8Counts {
    std::size_t valid = 0;
    std::size_t invalid = 0;
};

// Passes on `text` in pieces that end between characters, and looks for an abort before each.
static void in_pieces(std::string_view text, const CancelToken& cancel,
                      const std::function<void(std::string_view)>& take) {
    while (!text.empty()) {
        fail_if_cancelled(cancel);
        const std::string_view piece = first_bytes(text, chunk_size);
        take(piece);
        text.remove_prefix(piece.size());
    }
}

// Only a file that is read to its end gets a version.
enum class IfNoText { stop, read_on };

inline Result<TextFile> load_text(Target& target, IfNoText if_no_text) {
    TextFile file;
    std::optional<TextDecoder> decoder;
    const bool keeps_bytes = target.is_recorded();
    const Result<std::uint64_t> done = target.read([&](std::string piece, bool last) {
        if (!decoder) {
            file.form = detect_form(piece);
            decoder.emplace(TextForm{file.form.encoding, file.form.bom});
        }
        file.size += piece.size();
        if (file.size > max_text_size) file.fault = "it is over 256 MiB";
        if (file.form.encoding == Encoding::binary) file.fault = "it is binary";
        if (keeps_bytes && file.size <= max_text_size) file.bytes += piece;
        if (!file.fault) file.text += decoder->decode(std::move(piece), last);
        return !file.fault || if_no_text == IfNoText::read_on;
    });
    if (!done) return done.error();
    file.damaged_utf16 = !decoder->was_valid();
    if (file.fault) {
        file.text = std::string();
        file.form = {};
    }
    return file;
}

// The bytes of a file with this text, encoding and BOM.
inline std::string encode_text(std::string text, const TextForm& form, const CancelToken& cancel) {
    if (form.bom) text.insert(0, utf8_bom);
    if (form.encoding == Encoding::utf8) return text;
    std::string bytes;
    in_pieces(text, cancel, [&](std::string_view piece) { bytes += encode_utf16(piece, form.encoding); });
    return bytes;
}

inline Utf8Counts count_utf8(std::string_view text, const CancelToken& cancel) {
    Utf8Counts counts;
    in_pieces(text, cancel, [&](std::string_view piece) {
        while (!piece.empty()) {
            const char32_t code = pop_char(piece);
            if (code == not_a_char) {
                ++counts.invalid;
            } else if (code >= 0x80) {
                ++counts.valid;
            }
        }
    });
    return counts;
}

// `text` with this ending for each LF and CRLF.
inline std::string with_line_ending(std::string_view text, std::string_view ending) {
    return replace_all(replace_all(text, "\r\n", "\n"), "\n", ending);
}

}  // namespace mini_agent::detail
