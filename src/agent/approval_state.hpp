// What is behind an Approval.
#pragma once

#include <mutex>

#include "agent/run.hpp"

namespace mini_agent {

struct Approval::State {
    struct Verdict {
        std::optional<ToolResult> result{};  // if the call is not to run
        std::optional<Json> input{};         // in place of the model's
    };

    void answer(Verdict given) {
        const std::lock_guard lock(mutex);
        if (settled.cancelled()) return;
        verdict = std::move(given);
        settled.cancel();
    }

    std::optional<Tool> tool;
    ToolUseBlock call;
    CancelToken settled;  // a child of the run's token, so that one wait serves for an answer and an abort
    std::mutex mutex;
    Verdict verdict;
};

const ToolUseBlock& Approval::call() const { return state_->call; }
Result<std::string> Approval::preview() const { return state_->tool->preview(call().input, state_->settled); }
void Approval::allow() const { state_->answer({}); }
void Approval::allow_with(Json input) const { state_->answer({std::nullopt, std::move(input)}); }
void Approval::answer(ToolResult result) const { state_->answer({std::move(result)}); }
void Approval::deny(std::string reason) const { answer(detail::denial(std::move(reason))); }
void Approval::defer(Json details) const { answer(ToolResult::deferred(std::move(details))); }
bool Approval::pending() const { return !state_->settled.cancelled(); }

}  // namespace mini_agent
