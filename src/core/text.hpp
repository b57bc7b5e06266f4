// Strings and UTF-8. Nothing here depends on the locale.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/hot.hpp"
#include "core/ranges.hpp"

namespace mini_agent::detail {

using Strings = std::vector<std::string>;
inline constexpr std::size_t npos = std::string_view::npos;
inline constexpr std::string_view utf8_bom = "\xEF\xBB\xBF";

MINI_AGENT_DETAIL_HOT inline bool starts_with(std::string_view text, std::string_view start) {
    return text.substr(0, start.size()) == start;
}
MINI_AGENT_DETAIL_HOT inline bool ends_with(std::string_view text, std::string_view end) {
    return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != npos; }
inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
    return any_of(words, [&](std::string_view one) { return one == word; });
}
inline bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
inline bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; }
inline bool is_high_surrogate(unsigned unit) { return unit >= 0xD800 && unit < 0xDC00; }
inline bool is_low_surrogate(unsigned unit) { return unit >= 0xDC00 && unit < 0xE000; }
inline char32_t from_surrogates(unsigned high, unsigned low) {
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

struct Piece {
    Piece(const char* words) : text(words) {}
    Piece(std::string_view words) : text(words) {}
    Piece(const std::string& words) : text(words) {}
    template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
    Piece(T value) : number(static_cast<std::uint64_t>(value)), is_signed(std::is_signed_v<T>) {}

    std::string_view text;
    std::optional<std::uint64_t> number;
    bool is_signed = false;
};
std::string join(std::initializer_list<Piece> pieces);
// Joins strings and whole numbers. A chain of + takes several times as long to compile.
template <class... Parts>
std::string concat(const Parts&... parts) {
    return join({parts...});
}

std::string join_with(const Strings& parts, std::string_view separator);

// Whether the API allows `c` in the name of a tool or the id of a call.
bool is_name_char(char c);
// The name as the API allows it: 1 to 128 of those characters.
std::string legal_name(std::string_view name);
// Whether all of `text` is a number that is not negative.
bool parse_int(std::string_view text, int& number, int base = 10);
// The code unit of the \uXXXX escape at `at`, or 0.
unsigned escaped_unit(std::string_view text, std::size_t at);
std::string to_lower(std::string_view text);
std::string_view trim(std::string_view text);
// The parts between any of `separators`, empty ones too.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
// `part` is not empty.
std::size_t count_occurrences(std::string_view text, std::string_view part);
std::size_t count_newlines(std::string_view text);

// The length of the start of `text` that has no byte which is `special`.
template <class Test>
MINI_AGENT_DETAIL_HOT std::size_t plain_length(std::string_view text, Test special) {
    // Compilers vectorise a loop of fixed length at -O2, which they do not do for std::find_if.
    constexpr std::size_t block = 16;
    std::size_t at = 0;
    for (; at + block <= text.size(); at += block) {
        unsigned char found = 0;
        for (std::size_t i = 0; i < block; ++i) found |= static_cast<unsigned char>(special(text[at + i]));
        if (found != 0) break;
    }
    while (at < text.size() && !special(text[at])) ++at;
    return at;
}

// Whether there is nothing but white space, Unicode's included.
bool is_blank(std::string_view text);
// Makes each run of white space one space.
std::string one_line(std::string_view text);

// Removes one character from the front of `text`, which is not empty. Invalid bytes give `not_a_char`.
char32_t pop_char(std::string_view& text);
inline constexpr char32_t not_a_char = 0x110000;
void append_char(std::string& text, char32_t code);
// How many bytes at the end are the start of a character.
std::size_t unfinished_bytes(std::string_view text);

// Replaces invalid bytes with U+FFFD.
std::string mend_utf8(std::string text);

// These cut between characters.
std::string_view first_bytes(std::string_view text, std::size_t limit);
std::string_view last_bytes(std::string_view text, std::size_t limit);
std::string_view first_chars(std::string_view text, std::size_t count);
// Keeps `limit` bytes, half from each end, and puts a notice between them.
std::string shorten(std::string_view text, std::size_t limit);

}  // namespace mini_agent::detail
