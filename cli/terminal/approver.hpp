// Decides whether a call may run: by the mode, by a question on the terminal, or by a pause.
#pragma once

#include <set>

#include "../options/settings.hpp"
#include "console.hpp"
#include "question.hpp"

class Approver {
public:
    Approver(std::shared_ptr<Console> console, ma::Tools tools, Mode mode, bool pauses)
        : console_(std::move(console)), tools_(std::move(tools)), mode_(mode), pauses_(pauses) {}

    // True if the user was asked, and so has seen the call.
    bool decide(const ma::Approval& approval) {
        const ma::ToolUseBlock& call = approval.call();
        const Permission permission = permission_for(call.name, mode_);
        if (permission == Permission::withheld) {
            approval.answer(read_only_denial());
        } else if (permission == Permission::granted || always_allowed_.count(call.name) != 0) {
            approval.allow();
        } else if (const ma::Result<std::string> diff = approval.preview(); !diff) {
            // It is not let through to fail by itself, as the file could change and make it succeed unasked.
            approval.answer(ma::ToolResult::error(diff.error().message));
        } else if (pauses_) {
            approval.defer();
        } else {
            return ask_about(approval, *diff);
        }
        return false;
    }

    // Asks about a call at which an earlier run has paused, and saves the answer if there is one.
    ma::Result<> decide_waiting(ma::Agent& agent, const ma::WaitingCall& waiting,
                                const ma::CancelToken& cancel) {
        const auto is_open = [&] { return !cancel.cancelled(); };
        const std::optional<Answer> answer = ask(waiting.call, diff_of(waiting.call), is_open);
        if (!answer || !is_open()) return {};
        if (answer->allows) return agent.allow(waiting.id);
        if (answer->reason.empty()) return agent.answer(waiting.id, plain_no());
        return agent.deny(waiting.id, answer->reason);
    }

    void show(const ma::WaitingCall& waiting) const {
        print_call(Stream::err, waiting.call, diff_of(waiting.call));
    }

private:
    struct Answer {
        bool allows = false;
        std::string reason;
    };

    bool ask_about(const ma::Approval& approval, const std::string& diff) {
        const std::optional<Answer> answer = ask(approval.call(), diff, [&] { return approval.pending(); });
        if (!answer) {
            approval.answer(denial("there is no terminal on which to ask the user"));
        } else if (answer->allows) {
            approval.allow();
        } else if (answer->reason.empty()) {
            approval.answer(plain_no());
        } else {
            approval.deny(answer->reason);
        }
        return answer.has_value();
    }

    // Nothing if there is no terminal.
    std::optional<Answer> ask(const ma::ToolUseBlock& call, const std::optional<std::string>& diff,
                              const std::function<bool()>& is_open) {
        const auto explain = [&] { print_call(Stream::keyboard, call, diff); };
        const std::string question = "Allow " + call.name + "? [y/N/a(lways), or why not] ";
        const std::optional<std::string> line = console_->ask(explain, question, is_open);
        if (!line) return std::nullopt;
        const std::string word = lower_case_without_spaces(*line);
        if (is_among(word, {"a", "always"})) always_allowed_.insert(call.name);
        Answer answer;
        answer.allows = is_among(word, {"a", "always", "y", "yes"});
        if (!answer.allows && !is_among(word, {"", "n", "no"})) answer.reason = "the user said: " + *line;
        return answer;
    }

    std::optional<std::string> diff_of(const ma::ToolUseBlock& call) const {
        const ma::Tool* tool = tools_.find(call.name);
        if (!tool) return std::nullopt;
        const ma::Result<std::string> diff = tool->preview(call.input);
        if (!diff) return std::nullopt;
        return *diff;
    }

    static std::string lower_case_without_spaces(const std::string& line) {
        std::string word;
        for (const char c : line) {
            const bool is_upper_case = c >= 'A' && c <= 'Z';
            if (c != ' ') word += is_upper_case ? static_cast<char>(c - 'A' + 'a') : c;
        }
        return word;
    }

    const std::shared_ptr<Console> console_;
    const ma::Tools tools_;
    const Mode mode_;
    const bool pauses_;
    std::set<std::string> always_allowed_;
};
