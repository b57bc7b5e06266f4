// Lists the calls with a few lines of their results, where standard error is no terminal.
#pragma once

#include "results.hpp"

class CallLog {
public:
    void operator()(const ma::Event& event) {
        if (const auto* call = event.get_if<ma::ToolCallStart>()) {
            note(call_heading(call->name, call->input));
        } else if (const auto* end = event.get_if<ma::ToolCallEnd>()) {
            end_ = *end;
        } else if (const auto* result = event.get_if<ma::ToolResultEvent>()) {
            on_result(result->details);
        }
    }

private:
    void on_result(const ma::Json& details) const {
        const std::optional<CommandOutcome> outcome = outcome_of_command(details, end_.is_error);
        if (outcome) return print_outcome(*outcome);
        print_start_of(end_.output, end_.is_error);
    }

    ma::ToolCallEnd end_;  // the event before the details
};
