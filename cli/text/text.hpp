// Splitting and shortening text, which is in UTF-8.
#pragma once

#include <algorithm>
#include <random>
#include <sstream>

#include "../os/os.hpp"
#include "mini_agent.hpp"

namespace ma = mini_agent;

using Strings = std::vector<std::string>;

inline bool starts_with(std::string_view text, std::string_view start) {
    return text.substr(0, start.size()) == start;
}

inline bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == std::string::npos; }

inline bool is_among(const std::string& word, const Strings& words) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

inline std::string without_trailing_space(std::string text) {
    text.erase(text.find_last_not_of(" \t\r\n") + 1);
    return text;
}

inline std::string joined(const Strings& parts, const std::string& separator) {
    std::string text;
    for (const std::string& part : parts) {
        if (&part != &parts.front()) text += separator;
        text += part;
    }
    return text;
}

inline Strings lines_of(const std::string& text) {
    Strings lines;
    std::istringstream in(text);
    for (std::string line; std::getline(in, line);) lines.push_back(line);
    return lines;
}

inline bool continues_a_character(char byte) { return (byte & 0xC0) == 0x80; }

// Removes the first character of `text`, and returns it.
inline char32_t pop_char(std::string_view& text) {
    const auto first = static_cast<unsigned char>(text[0]);
    text.remove_prefix(1);
    char32_t c = first;
    if (first >= 0xF0) {
        c &= 0x07U;
    } else if (first >= 0xE0) {
        c &= 0x0FU;
    } else if (first >= 0xC0) {
        c &= 0x1FU;
    }
    while (!text.empty() && continues_a_character(text[0])) {
        c = c << 6 | (static_cast<unsigned char>(text[0]) & 0x3FU);
        text.remove_prefix(1);
    }
    return c;
}

// The column after a character that begins at `column`.
inline int column_after(char32_t c, int column) {
    if (c == '\t') return column + 8 - column % 8;
    return column + columns_of(c);
}

// As much of the line as fits into so many columns.
inline std::string fitted(std::string_view line, int columns) {
    std::string_view rest = line;
    int column = 0;
    while (!rest.empty()) {
        const std::size_t size_so_far = line.size() - rest.size();
        column = column_after(pop_char(rest), column);
        if (column > columns) return std::string(line.substr(0, size_so_far));
    }
    return std::string(line);
}

// Up to `size` bytes, in whole characters.
inline std::string start_of(const std::string& text, std::size_t size) {
    if (text.size() <= size) return text;
    while (size > 0 && continues_a_character(text[size])) --size;
    return text.substr(0, size);
}

// Keeps about `size` bytes, from both ends.
inline std::string without_middle(const std::string& text, std::size_t size) {
    if (text.size() <= size) return text;
    std::size_t tail = text.size() - size / 2;
    while (continues_a_character(text[tail])) ++tail;
    return start_of(text, size / 2) + " ... " + text.substr(tail);
}

// The first lines that are not empty, each cut to a screen's width. Dots stand for the rest.
inline Strings first_lines(const std::string& text, std::size_t count) {
    std::istringstream in(text);
    Strings lines;
    for (std::string line; std::getline(in, line);) {
        if (line.empty()) continue;
        if (lines.size() == count) {
            lines.back() += " ...";
            break;
        }
        lines.push_back(start_of(line, 160));
        if (lines.back().size() < line.size()) lines.back() += "...";
    }
    return lines;
}

inline std::string first_line(const std::string& text) { return joined(first_lines(text, 1), ""); }

inline std::string random_hex(std::size_t digits) {
    std::random_device source;
    std::string text;
    while (text.size() < digits) text += "0123456789abcdef"[source() % 16];
    return text;
}

inline std::string size_in_words(std::uintmax_t bytes) {
    if (bytes < 10000) return std::to_string(bytes) + " B";
    if (bytes < 10000000) return std::to_string(bytes / 1000) + " KB";
    return std::to_string(bytes / 1000000) + " MB";
}
