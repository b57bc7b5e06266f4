// The rows that say what is going on while no output comes.
#pragma once

#include <chrono>

#include "../text/escapes.hpp"
#include "style.hpp"

struct Status {
    std::string activity;  // such as "Thinking"; "" if there is nothing to show
    std::string detail;    // follows it
    std::string output;    // of a running command, whose newest rows stand above
    std::chrono::steady_clock::time_point began;

    // Each fits the terminal. The last has the spinner, which turns with `tick`.
    Strings rows(const TerminalSize& size, int tick) const {
        Strings rows = lines_of(output);
        const auto room = static_cast<std::size_t>(std::clamp(size.rows - 4, 0, 8));
        if (rows.size() > room) rows.erase(rows.begin(), rows.end() - static_cast<std::ptrdiff_t>(room));

        rows.push_back(std::string{"|/-\\"[tick % 4], ' '} + activity + detail);
        const auto elapsed = std::chrono::steady_clock::now() - began;
        const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(elapsed).count();
        if (seconds > 0) rows.back() += ", " + std::to_string(seconds) + " s";

        for (std::string& row : rows) row = painted(fitted(printable(row), size.columns - 1), Colour::dim);
        return rows;
    }
};
