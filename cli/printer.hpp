// Shows the events of a run.
#pragma once

#include "text.hpp"

class Printer {
public:
    explicit Printer(bool json) : json_(json) {}

    void operator()(const ma::Event& event) {
        const auto* delta = event.get_if<ma::TextDelta>();
        if (json_) {
            std::cout << event.to_json().dump(-1, ' ', true, ma::Json::error_handler_t::replace) << '\n';
        } else if (delta) {
            std::cout << printable(delta->text);
            in_line_ = delta->text.back() != '\n';
        } else if (std::exchange(in_line_, false)) {
            std::cout << '\n';
        }
        if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
        if (!delta) report(event);
    }

private:
    static void report(const ma::Event& event) {
        if (const auto* call = event.get_if<ma::ToolCallStart>()) {
            const auto main = call->input.find(call->name == "bash" ? "command" : "path");
            note("[" + call->name + "]" +
                 excerpt(as_text(main == call->input.end() ? call->input : *main), 1, " "));
        } else if (const auto* end = event.get_if<ma::ToolCallEnd>()) {
            std::string output = end->output;
            for (const std::string empty_stream : {"\nstderr:\n", "stdout:\n"}) {
                const std::size_t last = output.rfind(empty_stream);
                if (last != std::string::npos && last + empty_stream.size() == output.size())
                    output.erase(last);
            }
            const std::string shown = excerpt(output, 8, end->is_error ? "\n  ! " : "\n  | ");
            if (!shown.empty()) note(shown.substr(1));
        } else if (const auto* retry = event.get_if<ma::Retry>()) {
            std::ostringstream line;
            line.precision(1);
            line << "[Retry " << retry->attempt << " in " << std::fixed << retry->delay << " s] ";
            note(line.str() + to_string(retry->error));
        } else if (const auto* compaction = event.get_if<ma::Compaction>()) {
            note("[Compacted from " + std::to_string(compaction->estimated_tokens) + " to about " +
                 std::to_string(compaction->tokens_after) + " tokens]");
        } else if (const auto* warning = event.get_if<ma::Warning>()) {
            note("Warning: " + warning->message);
        }
    }

    bool json_;
    bool in_line_ = false;
};
