// Shows a few lines of a call's result.
#pragma once

#include "../text/calls.hpp"
#include "screen.hpp"

inline constexpr const char* output_gutter = "  | ";

inline void print_start_of(const std::string& text, bool is_error) {
    const std::string gutter = is_error ? "  ! " : output_gutter;
    const Strings lines = first_lines(text, 8);
    if (!lines.empty()) note(gutter + joined(lines, "\n" + gutter), is_error ? Colour::red : Colour::dim);
}

inline void print_end_of(const std::string& text) {
    constexpr std::size_t count = 10;
    const Strings lines = lines_of(without_trailing_space(text));
    // Dots in the place of a single line would save nothing.
    const std::size_t first = lines.size() > count + 1 ? lines.size() - count : 0;
    if (first > 0) note(output_gutter + std::string("..."), Colour::dim);
    for (std::size_t i = first; i < lines.size(); ++i)
        note(output_gutter + without_middle(lines[i], 300), Colour::dim);
}

inline void print_outcome(const CommandOutcome& outcome) {
    print_end_of(outcome.out);
    print_end_of(outcome.err);
    print_start_of(outcome.ending, true);
}
