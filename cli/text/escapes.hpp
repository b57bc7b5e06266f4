// Text from a model or a tool, made safe to show.
#pragma once

#include "json.hpp"

// Drops the control characters, C1 included, with which a model or a tool could take over a terminal.
inline std::string printable(std::string_view text) {
    constexpr char start_of_c1 = '\xC2';
    const auto is_control = [](char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; };
    const auto is_suspect = [&](char c) { return is_control(c) || c == start_of_c1; };
    if (std::none_of(text.begin(), text.end(), is_suspect)) return std::string(text);
    std::string safe;
    safe.reserve(text.size());
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        const bool may_end_c1 = byte >= 0x80 && byte < 0xA0;
        if (may_end_c1 && !safe.empty() && safe.back() == start_of_c1) {
            safe.pop_back();
        } else if (!is_control(c) || c == '\n' || c == '\t') {
            safe += c;
        }
    }
    return safe;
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
        if (can_deceive(c) || (is_command && is_right_to_left(c))) return to_ascii_line(text);
    }
    return text;
}

// The same, and also if the text has several lines.
inline std::string spelled_out_on_one_line(const std::string& text, bool is_command = false) {
    const std::string shown = spelled_out(text, is_command);
    return shown.find('\n') == std::string::npos ? shown : to_line(shown);
}
