// What the terminal can show, and what the user wants of that.
#pragma once

#include "../text/text.hpp"

// The values are the terminal's codes.
enum class Colour { none = 0, bold = 1, dim = 2, red = 31, green = 32, yellow = 33, cyan = 36 };

inline bool wants_colour() {
    const char* no_colour = std::getenv("NO_COLOR");
    const bool is_turned_off = no_colour && *no_colour != '\0';
    return !is_turned_off && understands_escapes();
}

// A last newline stays outside the colour.
inline std::string painted(const std::string& text, Colour colour) {
    static const bool has_colour = wants_colour();
    if (!has_colour || colour == Colour::none || text.empty()) return text;
    const std::size_t end = text.size() - (text.back() == '\n' ? 1 : 0);
    const std::string code = std::to_string(static_cast<int>(colour));
    return "\x1B[" + code + "m" + text.substr(0, end) + "\x1B[m" + text.substr(end);
}
