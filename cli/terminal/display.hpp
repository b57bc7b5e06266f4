// Shows on a terminal what the model and its calls are doing.
#pragma once

#include "diff.hpp"
#include "results.hpp"

class Display {
public:
    explicit Display(ma::Tools tools) : tools_(std::move(tools)) {}

    // The run's, so that Ctrl-C ends a slow preview.
    ma::CancelToken cancel;

    void on_event(const ma::Event& event) {
        if (begins_wait_for_model(event)) {
            screen().set_status("Waiting for the model");
        } else if (event.get_if<ma::ThinkingDelta>()) {
            screen().set_status("Thinking");
        } else if (event.get_if<ma::TextDelta>()) {
            screen().set_status("Writing");
        } else if (event.get_if<ma::CompactionStart>()) {
            screen().set_status("Summarising");
        } else if (const auto* pending = event.get_if<ma::ToolCallPending>()) {
            activity_ = "Preparing " + pending->name;
            input_size_ = 0;
            screen().set_status(activity_);
        } else if (const auto* input = event.get_if<ma::ToolInputDelta>()) {
            input_size_ += input->json.size();
            screen().set_status(activity_, ", " + size_in_words(input_size_));
        } else if (const auto* start = event.get_if<ma::ToolCallStart>()) {
            on_start(*start);
        } else if (const auto* output = event.get_if<ma::ToolOutput>()) {
            on_output(output->text);
        } else if (const auto* end = event.get_if<ma::ToolCallEnd>()) {
            end_ = *end;
        } else if (const auto* result = event.get_if<ma::ToolResultEvent>()) {
            on_result(result->details);
        } else if (event.get_if<ma::AgentEnd>()) {
            screen().set_status("");
        }
    }

    // The question has shown the current call's diff.
    void on_asked() {
        diff_.clear();
        screen().set_status("");  // starts the clock again
        screen().set_status(activity_);
    }

private:
    static bool begins_wait_for_model(const ma::Event& event) {
        return event.get_if<ma::AgentStart>() || event.get_if<ma::TurnStart>() ||
               event.get_if<ma::Compaction>() || event.get_if<ma::Retry>();
    }

    void on_start(const ma::ToolCallStart& call) {
        heading_ = call_heading(call.name, call.input);
        // A read gets a single line, once its extent is known.
        if (call.name != "read") note(heading_, Colour::bold);
        diff_.clear();
        if (const ma::Tool* tool = tools_.find(call.name)) {
            const ma::Result<std::string> diff = tool->preview(call.input, cancel);
            if (diff) diff_ = *diff;
        }
        output_.clear();
        activity_ = "Running " + call.name;
        screen().set_status(activity_);
    }

    // The newest rows show in the status. Where there is none, all output is printed.
    void on_output(const std::string& text) {
        if (!screen().can_show_status()) {
            output_ = text;
            screen().print(Stream::err, text, Colour::dim);
            return;
        }
        output_ += text;
        if (output_.size() > 16384) output_.erase(0, output_.size() - 8192);
        std::string rows;
        for (std::string line : lines_of(output_)) {
            // A progress bar writes over its line after each CR.
            line.erase(line.find_last_not_of('\r') + 1);
            rows += output_gutter + line.substr(line.rfind('\r') + 1) + "\n";
        }
        screen().set_status(activity_, "", rows);
    }

    void on_result(const ma::Json& details) {
        const bool was_output_printed = !screen().can_show_status() && !output_.empty();
        if (was_output_printed && output_.back() != '\n') note("");
        screen().set_status("");
        const std::optional<CommandOutcome> outcome = outcome_of_command(details, end_.is_error);
        if (outcome && was_output_printed) {
            print_start_of(outcome->ending, true);
        } else if (outcome) {
            print_outcome(*outcome);
        } else if (end_.name == "read") {
            print_read(details);
        } else if (end_.is_error || end_.name == "list_dir") {
            print_start_of(end_.output, end_.is_error);
        } else if (field(details, "created") == true) {
            print_start_of(first_line(end_.output), false);
        } else {
            print_diff(Stream::err, diff_);
        }
    }

    void print_read(const ma::Json& details) const {
        const ma::Json& shown = field(details, "shown_lines");
        const ma::Json& total = field(details, "total_lines");
        const bool has_lines = !end_.is_error && total > 0;
        if (!has_lines) {
            note(heading_, Colour::bold);
            print_start_of(end_.output, end_.is_error);
            return;
        }
        const std::string part = shown == total ? "" : to_line(shown) + " of ";
        note(heading_ + " (" + part + to_line(total) + " lines)", Colour::bold);
    }

    const ma::Tools tools_;
    std::string activity_;
    std::size_t input_size_ = 0;  // of the call that is being written
    // Of the call that runs.
    std::string heading_;
    std::string diff_;
    std::string output_;
    ma::ToolCallEnd end_;
};
