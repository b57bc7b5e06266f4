// What there is to show of a call of a built-in tool.
#pragma once

#include "escapes.hpp"

// Such as "[bash] make".
inline std::string call_heading(const std::string& tool, const ma::Json& input) {
    const ma::Json& subject = field(input, tool == "bash" ? "command" : "path");
    const std::string start = first_line(as_text(subject.is_null() ? input : subject));
    const std::string label = "[" + tool + "]";
    return start.empty() ? label : label + " " + spelled_out(start);
}

struct CommandOutcome {
    std::string out;
    std::string err;
    std::string ending;  // lines on a failure, a timeout or a job that is left; "" after a plain success
    bool has_failed = false;
};

// From the details of a result. Nothing if that is not of a command which has run.
inline std::optional<CommandOutcome> outcome_of_command(const ma::Json& details, bool is_error) {
    const ma::Json& code = field(details, "exit_code");
    if (!code.is_number_integer()) return std::nullopt;
    CommandOutcome outcome;
    outcome.out = string_field(details, "stdout");
    outcome.err = string_field(details, "stderr");
    outcome.has_failed = is_error || code != 0;
    // An error means that we have stopped the command, so its code says nothing.
    if (!is_error && code != 0)
        outcome.ending = "Exit code: " + (code < 0 ? "unknown" : to_line(code)) + "\n";
    outcome.ending += string_field(details, "remarks");
    return outcome;
}
