// Text that is safe to put on a terminal.
#pragma once

#include <sstream>

#include "../os/os.hpp"
#include "mini_agent.hpp"

namespace ma = mini_agent;

// Drops the control characters, C1 included, with which a model or a tool could take over a terminal.
inline std::string printable(std::string_view text) {
    const auto is_suspect = [](char c) {
        return static_cast<unsigned char>(c) < 0x20 || c == 0x7F || c == '\xC2';
    };
    if (std::none_of(text.begin(), text.end(), is_suspect)) return std::string(text);
    std::string safe;
    safe.reserve(text.size());
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        if (byte >= 0x80 && byte < 0xA0 && !safe.empty() && safe.back() == '\xC2') {
            safe.pop_back();
        } else if ((byte >= 0x20 && byte != 0x7F) || c == '\n' || c == '\t') {
            safe += c;
        }
    }
    return safe;
}

// The first lines of `text`, each cut to a screen's width and set off by `indent`.
inline std::string excerpt(const std::string& text, int lines, const std::string& indent) {
    std::istringstream in(text);
    std::string shown;
    for (std::string line; std::getline(in, line);) {
        if (line.empty()) continue;
        if (lines-- == 0) return shown + " ...";
        std::size_t end = std::min<std::size_t>(line.size(), 160);
        while (end > 0 && (line[end] & 0xC0) == 0x80) --end;
        shown += indent + line.substr(0, end) + (end < line.size() ? "..." : "");
    }
    return shown;
}

inline std::string as_text(const ma::Json& value) {
    return value.is_string() ? value.get<std::string>()
                             : value.dump(-1, ' ', false, ma::Json::error_handler_t::replace);
}

inline bool is_blank(const std::string& text) {
    return text.find_first_not_of(" \t\r\n") == std::string::npos;
}

inline std::vector<std::string> lines_of(const std::string& text) {
    std::vector<std::string> lines;
    std::istringstream in(text);
    for (std::string line; std::getline(in, line);) lines.push_back(line);
    return lines;
}

// Removes the first character of `text`, and returns it.
inline char32_t pop_char(std::string_view& text) {
    const auto first = static_cast<unsigned char>(text[0]);
    char32_t c = first < 0xC0 ? first : first & (first < 0xE0 ? 0x1FU : first < 0xF0 ? 0x0FU : 0x07U);
    for (text.remove_prefix(1); !text.empty() && (text[0] & 0xC0) == 0x80; text.remove_prefix(1))
        c = c << 6 | (static_cast<unsigned char>(text[0]) & 0x3FU);
    return c;
}

// The same, but it returns the column after the character, if that begins at `column`.
inline int pop_char(std::string_view& text, int column) {
    const char32_t c = pop_char(text);
    return column + (c == '\t' ? 8 - column % 8 : columns_of(c));
}

// Whether a terminal shows nothing for the character, or a plain space, or lets it reorder its neighbours.
inline bool can_deceive(char32_t c) {
    constexpr std::pair<char32_t, char32_t> ranges[] = {{0, 8},
                                                        {0xB, 0x1F},
                                                        {0x7F, 0xA0},
                                                        {0xAD, 0xAD},
                                                        {0x34F, 0x34F},
                                                        {0x61C, 0x61C},
                                                        {0x115F, 0x1160},
                                                        {0x1680, 0x1680},
                                                        {0x17B4, 0x17B5},
                                                        {0x180B, 0x180F},
                                                        {0x2000, 0x200F},
                                                        {0x2028, 0x202F},
                                                        {0x205F, 0x206F},
                                                        {0x2800, 0x2800},
                                                        {0x3000, 0x3000},
                                                        {0x3164, 0x3164},
                                                        {0xFE00, 0xFE0F},
                                                        {0xFEFF, 0xFEFF},
                                                        {0xFFA0, 0xFFA0},
                                                        {0xFFF0, 0xFFFB},
                                                        {0x1BCA0, 0x1BCA3},
                                                        {0x1D173, 0x1D17A},
                                                        {0xE0000, 0xE0FFF}};
    return std::any_of(std::begin(ranges), std::end(ranges),
                       [&](const auto& range) { return c >= range.first && c <= range.second; });
}

inline bool is_right_to_left(char32_t c) {
    return (c >= 0x590 && c < 0x900) || (c >= 0xFB1D && c < 0xFF00) || (c >= 0x10800 && c < 0x11000) ||
           (c >= 0x1E800 && c < 0x1F000);
}

// For a question: text with such a character is given in JSON's escapes, as dropping one could change what a
// command seems to do. In a command, letters that run from right to left reorder the signs between them too.
inline std::string spelled_out(const std::string& text, bool is_command = false) {
    for (std::string_view rest = text; !rest.empty();) {
        const char32_t c = pop_char(rest);
        if (can_deceive(c) || (is_command && is_right_to_left(c)))
            return ma::Json(text).dump(-1, ' ', true, ma::Json::error_handler_t::replace);
    }
    return text;
}

// As much of the line as fits into so many columns.
inline std::string fitted(std::string_view line, int columns) {
    std::string_view rest = line;
    for (int column = 0; !rest.empty();) {
        const std::size_t size = line.size() - rest.size();
        column = pop_char(rest, column);
        if (column > columns) return std::string(line.substr(0, size));
    }
    return std::string(line);
}

inline std::string size_in_words(std::uintmax_t bytes) {
    if (bytes < 10000) return std::to_string(bytes) + " B";
    return bytes < 10000000 ? std::to_string(bytes / 1000) + " KB" : std::to_string(bytes / 1000000) + " MB";
}

// Keeps about `size` bytes, from both ends.
inline std::string without_middle(const std::string& text, std::size_t size) {
    if (text.size() <= size) return text;
    std::size_t head = size / 2, tail = text.size() - size / 2;
    while (head > 0 && (text[head] & 0xC0) == 0x80) --head;
    while ((text[tail] & 0xC0) == 0x80) ++tail;
    return text.substr(0, head) + " ... " + text.substr(tail);
}

// Such as "[bash] make".
inline std::string call_heading(const ma::ToolCallStart& call) {
    const auto main = call.input.find(call.name == "bash" ? "command" : "path");
    const std::string start = excerpt(as_text(main == call.input.end() ? call.input : *main), 1, "");
    return "[" + call.name + (start.empty() ? "]" : "] " + spelled_out(start));
}
