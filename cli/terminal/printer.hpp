// Prints the answer, or the events as JSON, and notes on what happens on the way.
#pragma once

#include "../text/retry.hpp"
#include "screen.hpp"

class Printer {
public:
    struct Settings {
        bool prints_json = false;
        bool is_quiet = false;
        bool shows_thinking = false;
    };

    explicit Printer(Settings settings) : settings_(settings) {}

    void operator()(const ma::Event& event) {
        if (settings_.prints_json) {
            print(Stream::out, to_ascii_line(event.to_json()) + '\n');
        } else if (!settings_.is_quiet) {
            print_as_text(event);
        }
        if (const auto* warning = event.get_if<ma::Warning>()) warn(warning->message);
        if (!settings_.is_quiet) report(event);
    }

private:
    void print_as_text(const ma::Event& event) {
        const auto* thinking = event.get_if<ma::ThinkingDelta>();
        if (const auto* text = event.get_if<ma::TextDelta>()) {
            print(Stream::out, text->text);
        } else if (thinking && settings_.shows_thinking) {
            print(Stream::err, thinking->text);
        } else if (open_line_) {
            print(*open_line_, "\n");
        }
    }

    void print(Stream stream, const std::string& text) {
        if (open_line_ && open_line_ != stream) screen().print(*open_line_, "\n");
        open_line_.reset();
        if (!text.empty() && text.back() != '\n') open_line_ = stream;
        if (stream == Stream::err) {
            screen().print(stream, text, Colour::dim);
        } else if (!screen().print(stream, text)) {
            throw std::runtime_error("cannot write to standard output");
        }
    }

    static void report(const ma::Event& event) {
        if (const auto* retry = event.get_if<ma::Retry>()) {
            note("[" + retry_heading(*retry) + "] " + to_string(retry->error), Colour::yellow);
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

    Settings settings_;
    std::optional<Stream> open_line_;  // the stream whose last line has no newline yet
};
