// Shows on a terminal what the model and its calls are doing.
#pragma once

#include "diff.hpp"

class Display {
public:
    explicit Display(ma::Tools tools) : tools_(std::move(tools)) {}

    // The run's, so that Ctrl-C ends a slow preview.
    ma::CancelToken cancel;

    void on_event(const ma::Event& event) {
        if (event.get_if<ma::AgentStart>() || event.get_if<ma::TurnStart>() ||
            event.get_if<ma::Compaction>() || event.get_if<ma::Retry>()) {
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
            screen().set_status(activity_, ", " + size_in_words(input_size_ += input->json.size()));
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
    static constexpr const char* gutter = "  | ";

    void on_start(const ma::ToolCallStart& call) {
        heading_ = call_heading(call);
        if (call.name != "read") note(std::exchange(heading_, ""), Colour::bold);
        const ma::Tool* tool = tools_.find(call.name);
        const ma::Result<std::string> diff = tool ? tool->preview(call.input, cancel) : std::string();
        diff_ = diff ? *diff : "";
        output_.clear();
        screen().set_status(activity_ = "Running " + call.name);
    }

    // The newest rows show in the status. Where there is none, all output is printed.
    void on_output(const std::string& text) {
        if (!screen().can_show_status()) {
            screen().print(Stream::err, output_ = text, Colour::dim);
            return;
        }
        output_ += text;
        if (output_.size() > 16384) output_.erase(0, output_.size() - 8192);
        std::string rows;
        for (std::string line : lines_of(output_)) {
            line.erase(line.find_last_not_of('\r') + 1);
            rows += gutter + line.substr(line.rfind('\r') + 1) + "\n";
        }
        screen().set_status(activity_, "", rows);
    }

    void on_result(const ma::Json& details) {
        const bool was_printed = !screen().can_show_status() && !output_.empty();
        if (was_printed && output_.back() != '\n') note("");
        screen().set_status("");
        const std::string first_line = end_.output.substr(0, end_.output.find('\n'));
        if (!heading_.empty())
            note(heading_ + (end_.is_error ? "" : extent(first_line, details)), Colour::bold);
        if (details.contains("stdout")) {
            if (!was_printed) print_end(details["stdout"], 10), print_end(details["stderr"], 10);
            print_start(end_.output.substr(0, end_.output.find("stdout:\n")), true);
        } else if (end_.is_error || end_.name == "list_dir") {
            print_start(end_.output, end_.is_error);
        } else if (details.contains("created") && details["created"] == true) {
            print_start(first_line, false);
        } else {
            print_diff(Stream::err, diff_);
        }
    }

    // Such as " (120 lines)".
    static std::string extent(const std::string& first_line, const ma::Json& details) {
        const auto shown = details.value("shown_lines", 0), total = details.value("total_lines", 0);
        if (shown != total) return " (" + std::to_string(shown) + " of " + std::to_string(total) + " lines)";
        return first_line.substr(std::min(first_line.rfind(" ("), first_line.size()));
    }

    static void print_start(const std::string& text, bool is_error) {
        const std::string shown = excerpt(text, 8, is_error ? "\n  ! " : "\n  | ");
        if (!shown.empty()) note(shown.substr(1), is_error ? Colour::red : Colour::dim);
    }

    static void print_end(const ma::Json& stream, std::size_t count) {
        std::string text = as_text(stream);
        text.erase(text.find_last_not_of(" \r\n") + 1);
        const std::vector<std::string> lines = lines_of(text);
        const std::size_t first = lines.size() > count + 1 ? lines.size() - count : 0;
        if (first > 0) note(gutter + std::string("..."), Colour::dim);
        for (std::size_t i = first; i < lines.size(); ++i)
            note(gutter + without_middle(lines[i], 300), Colour::dim);
    }

    ma::Tools tools_;
    std::string activity_, heading_, diff_, output_;
    std::size_t input_size_ = 0;
    ma::ToolCallEnd end_;
};
