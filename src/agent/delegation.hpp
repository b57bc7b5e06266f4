// What ties a sub-agent to the call that runs it. It comes with the ToolContext, so it reaches a tool from
// agent_tool() under any name and in any wrapper.
//
// A sub-agent is a Run of its own, on a session whose entries are saved inside the parent's. If it pauses,
// the parent saves a copy of its question, and so waits too. The host decides on that copy. When the parent
// resumes, it calls the tool again, which reopens the sub-agent's session, passes the decision on and resumes
// it. The same then happens in each further generation.
#pragma once

#include <atomic>
#include <mutex>

#include "agent/run.hpp"

namespace mini_agent::detail {

class Delegation {
public:
    // Both outlive close().
    Delegation(Run& parent, const ToolUseBlock& call) : parent_(parent), call_(call) {}

    // Makes the sub-agent go on from its question, in place of starting on its task.
    void resume_with(DecisionEntry decision) { decision_ = std::move(decision); }

    // For the tool, from any thread. The result is deferred if the sub-agent has paused.
    ToolResult run_sub_agent(const AgentOptions& options, const std::string& task, const CancelToken& cancel);

    // Waits for the sub-agent, and lets no other begin.
    void close() {
        is_taken_ = true;
        const std::lock_guard lock(mutex_);
        is_closed_ = true;
    }

    // These two are for after close(). The first is the sub-agent's, if it has paused.
    const std::optional<WaitingEntry>& question() const { return question_; }
    const std::optional<Error>& store_failure() const { return store_failure_; }

private:
    AgentOptions with_parents_settings(AgentOptions options) const;
    void pass_decision_on(const AgentOptions& options, const Session& session);

    Run& parent_;
    const ToolUseBlock& call_;
    std::atomic<bool> is_taken_{false};
    std::mutex mutex_;  // is held while the sub-agent runs
    bool is_closed_ = false;
    std::optional<DecisionEntry> decision_;
    std::optional<WaitingEntry> question_;
    std::optional<Error> store_failure_;
};

}  // namespace mini_agent::detail
