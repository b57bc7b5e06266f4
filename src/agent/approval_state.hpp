// What is behind an Approval.
#pragma once

#include <mutex>

#include "agent/approval.hpp"
#include "tools/tool.hpp"

namespace mini_agent {

struct Approval::State {
    struct Verdict {
        std::optional<std::string> denial{};  // the reason, if the call is denied
        std::optional<Json> input{};          // in place of the model's
        bool is_deferred = false;
    };

    void answer(Verdict given) {
        const std::lock_guard<std::mutex> lock(mutex);
        if (settled.cancelled()) return;
        verdict = std::move(given);
        settled.cancel();
    }

    std::optional<Tool> tool;
    ToolUseBlock call;
    CancelToken settled;  // a child of the run's token, so that one wait serves for an answer and an abort
    std::mutex mutex;
    Verdict verdict{"the run was aborted"};
};

const ToolUseBlock& Approval::call() const { return state_->call; }
Result<std::string> Approval::preview() const { return state_->tool->preview(call().input, state_->settled); }
void Approval::allow() const { state_->answer({}); }
void Approval::allow_with(Json input) const { state_->answer({std::nullopt, std::move(input)}); }
void Approval::deny(std::string reason) const { state_->answer({std::move(reason)}); }
void Approval::defer() const { state_->answer({std::nullopt, std::nullopt, true}); }
bool Approval::pending() const { return !state_->settled.cancelled(); }

}  // namespace mini_agent
