// Shows what Tool::preview() gives.
#pragma once

#include "screen.hpp"

inline Colour colour_of_diff_line(const std::string& line) {
    switch (line[0]) {
        case '+': return Colour::green;
        case '-': return Colour::red;
        case '@': return Colour::cyan;
        default: return Colour::none;
    }
}

inline void print_diff(Stream stream, const std::string& diff) {
    for (const std::string& line : lines_of(diff)) {
        const std::string sign = line.substr(0, 2);
        screen().print(stream, "  " + sign + spelled_out(line.substr(sign.size())) + "\n",
                       colour_of_diff_line(line));
    }
}
