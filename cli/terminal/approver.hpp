// --ask and --pause
#pragma once

#include <set>

#include "console.hpp"
#include "question.hpp"

class Approver {
public:
    Approver(std::shared_ptr<Console> console, ma::Tools tools, bool defers)
        : console_(std::move(console)), tools_(std::move(tools)), defers_(defers) {}

    // True if the user was asked, and so has seen the call.
    bool decide(const ma::Approval& approval) {
        const ma::ToolUseBlock& call = approval.call();
        if (always_.count(call.name) != 0) {
            approval.allow();
            return false;
        }
        const ma::Result<std::string> diff = approval.preview();
        if (!diff) {
            // It is not let through to fail by itself, as the file could change and make it succeed unasked.
            approval.answer(ma::ToolResult::error(diff.error().message));
            return false;
        }
        if (defers_) {
            approval.defer();
            return false;
        }
        const std::optional<std::string> line = console_->ask(
            approval, [&] { print_call(Stream::keyboard, call, *diff); },
            "Allow " + call.name + "? [y/N/a(lways), or why not] ");
        if (!line) {
            approval.deny("there is no terminal on which to ask the user");
            return false;
        }
        answer_with(approval, *line);
        return true;
    }

    void show(const ma::WaitingCall& waiting) const {
        note("[Paused] " + waiting.call.name + " waits. Go on with --allow or --deny TEXT.", Colour::yellow);
        const ma::Tool* tool = tools_.find(waiting.call.name);
        const ma::Result<std::string> diff = tool ? tool->preview(waiting.call.input) : ma::Error{};
        print_call(Stream::err, waiting.call, diff ? std::optional(*diff) : std::nullopt);
    }

private:
    void answer_with(const ma::Approval& approval, const std::string& line) {
        const std::string word = word_of(line);
        const bool is_always = word == "a" || word == "always";
        if (is_always) always_.insert(approval.call().name);
        if (is_always || word == "y" || word == "yes") return approval.allow();
        const bool is_plain_no = word.empty() || word == "n" || word == "no";
        approval.deny(is_plain_no ? "the user said no" : "the user said: " + line);
    }

    static std::string word_of(const std::string& line) {
        std::string word;
        for (const char c : line) {
            if (c != ' ') word += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
        }
        return word;
    }

    std::shared_ptr<Console> console_;
    ma::Tools tools_;
    bool defers_;
    std::set<std::string> always_ = {"read", "list_dir"};
};
