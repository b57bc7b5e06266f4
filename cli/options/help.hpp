// --help
#pragma once

#include <iomanip>

#include "flags.hpp"

inline std::string help_text() {
    std::ostringstream text;
    text << R"(Usage: mini-agent [flags] [prompt] [-]

Runs a coding agent in the current directory, and saves the conversation as a new session.
Without a prompt, a terminal gets -i. With -, standard input is sent too, or is the prompt.
A session keeps how it asks, its tools, its sandbox and its model, until a flag changes them.
)";
    for (const Flags& group : groups_of_flags()) {
        text << '\n';
        for (const Flag& flag : group)
            text << "  " << std::left << std::setw(20) << flag.synopsis << flag.help << '\n';
    }
    text << R"(
Exit status: 0 completed, 1 error, 2 bad usage, 3 stopped by a limit, 4 paused, 128 + N for signal N.
)";
    return text.str();
}
