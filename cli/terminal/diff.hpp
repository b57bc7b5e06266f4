// Shows what Tool::preview() gives.
#pragma once

#include "screen.hpp"

inline void print_diff(Stream stream, const std::string& diff) {
    for (const std::string& line : lines_of(diff)) {
        const Colour colour = line[0] == '+'   ? Colour::green
                              : line[0] == '-' ? Colour::red
                              : line[0] == '@' ? Colour::cyan
                                               : Colour::none;
        screen().print(stream, "  " + line.substr(0, 2) + spelled_out(line.substr(2)) + "\n", colour);
    }
}
