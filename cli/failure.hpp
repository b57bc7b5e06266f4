// How the program ends when it cannot go on.
#pragma once

#include <stdexcept>

#include "text/text.hpp"

// docs/cli.md lists them.
enum ExitStatus { exit_completed = 0, exit_error = 1, exit_bad_usage = 2, exit_limit = 3, exit_paused = 4 };

// main() prints the message, and exits with the status.
struct Failure : std::runtime_error {
    Failure(ExitStatus code, const std::string& message) : std::runtime_error(message), status(code) {}
    ExitStatus status;
};

[[noreturn]] inline void fail(const std::string& message) { throw Failure(exit_error, message); }
[[noreturn]] inline void fail_usage(const std::string& message) { throw Failure(exit_bad_usage, message); }

template <class T>
T value_or_fail(ma::Result<T> result) {
    if (!result) fail(to_string(result.error()));
    return std::move(*result);
}

inline void fail_unless(const ma::Result<>& result) {
    if (!result) fail(to_string(result.error()));
}
