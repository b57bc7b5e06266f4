// Prints the answer, or the events as JSON, and what happens on the way.
#pragma once

#include "../options/flags.hpp"

class Printer {
public:
    // Without `reports_calls`, a Display shows them or nothing does.
    Printer(const Flags& flags, bool reports_calls)
        : json_(flags.json),
          quiet_(flags.quiet),
          thinking_(flags.provider.show_thinking),
          reports_calls_(reports_calls) {}

    void operator()(const ma::Event& event) {
        const auto* text = event.get_if<ma::TextDelta>();
        const auto* thinking = event.get_if<ma::ThinkingDelta>();
        if (json_) {
            print(Stream::out,
                  event.to_json().dump(-1, ' ', true, ma::Json::error_handler_t::replace) + '\n');
        } else if (text && !quiet_) {
            print(Stream::out, text->text);
        } else if (thinking && thinking_ && !quiet_) {
            print(Stream::err, thinking->text);
        } else if (in_line_) {
            print(*in_line_, "\n");
        }
        if (const auto* warning = event.get_if<ma::Warning>()) warn(warning->message);
        if (!text && !quiet_) report(event);
        if (!text && reports_calls_) report_call(event);
    }

private:
    void print(Stream stream, const std::string& text) {
        if (in_line_ && in_line_ != stream) screen().print(*in_line_, "\n");
        in_line_ = text.empty() || text.back() == '\n' ? std::nullopt : std::optional(stream);
        if (stream == Stream::err) {
            screen().print(stream, text, Colour::dim);
        } else if (!screen().print(stream, text)) {
            throw std::runtime_error("cannot write to standard output");
        }
    }

    static void report_call(const ma::Event& event) {
        if (const auto* call = event.get_if<ma::ToolCallStart>()) {
            note(call_heading(*call));
        } else if (const auto* end = event.get_if<ma::ToolCallEnd>()) {
            std::string output = end->output;
            for (const std::string empty_stream : {"\nstderr:\n", "stdout:\n"}) {
                const std::size_t last = output.size() - std::min(empty_stream.size(), output.size());
                if (output.compare(last, empty_stream.size(), empty_stream) == 0) output.erase(last);
            }
            const std::string shown = excerpt(output, 8, end->is_error ? "\n  ! " : "\n  | ");
            if (!shown.empty()) note(shown.substr(1));
        }
    }

    static void report(const ma::Event& event) {
        if (const auto* retry = event.get_if<ma::Retry>()) {
            std::ostringstream line;
            line.precision(1);
            line << "[Retry " << retry->attempt << " in " << std::fixed << retry->delay << " s] ";
            note(line.str() + to_string(retry->error), Colour::yellow);
        } else if (const auto* backup = event.get_if<ma::Backup>()) {
            const std::string size = size_in_words(static_cast<std::uintmax_t>(backup->bytes));
            note("[Keeping copies of " + std::to_string(backup->files) + " files, " + size + ", for --undo]",
                 Colour::dim);
        } else if (const auto* compaction = event.get_if<ma::Compaction>()) {
            note("[Compacted from " + std::to_string(compaction->estimated_tokens) + " to about " +
                     std::to_string(compaction->tokens_after) + " tokens]",
                 Colour::dim);
        }
    }

    bool json_, quiet_, thinking_, reports_calls_;
    std::optional<Stream> in_line_;
};
