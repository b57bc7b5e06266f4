// The loop and compaction as free functions, for a host that keeps the state itself. Agent is built on them.
#pragma once

#include "agent/options.hpp"
#include "agent/queue.hpp"
#include "session/session.hpp"

namespace mini_agent {

// How a run ended. It is true if the run completed.
struct RunResult {
    EndReason reason = EndReason::completed;
    Message message{};                         // this run's last reply; empty if there was none
    Usage usage{};                             // of this run: all attempts, summaries and what tools reported
    std::optional<Error> error{};              // set unless the run completed
    std::vector<QueuedMessage> undelivered{};  // queued messages that were cancelled or not reached
    Json answer{};                             // only of Agent::prompt_json() and resume_json()

    explicit operator bool() const { return reason == EndReason::completed; }
};

struct LoopInput {
    std::vector<Block> prompt{};  // empty: go on from the history as it stands
    EventSink on_event{};         // called on this thread; if it throws, the run ends with an error
    MessageQueue queue{};
    CancelToken cancel{};
};

// Asks the model and runs its calls until it has no more and nothing is queued. Every message goes into
// `session`, which nothing else may change meanwhile.
RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input);

// Summarises the older messages now, whatever the threshold. If there are none to summarise, it succeeds with
// tokens_after equal to estimated_tokens. On failure the session is as it was.
Result<Compaction> compact(const AgentOptions& options, Session& session, const CancelToken& cancel = {});

}  // namespace mini_agent
