// Asks the model about a session, and keeps the session one that the server will take.
#pragma once

#include "agent/loop.hpp"
#include "session/history.hpp"

namespace mini_agent::detail {

// What earlier requests have taught us, in tokens. An Agent keeps it from run to run.
struct WindowKnowledge {
    std::int64_t ceiling = INT64_MAX;  // compact above this, as the server has refused not much more
    std::int64_t tried_at = 0;         // a compaction of this size failed or did not help
};

// Where a run's events and costs go. Neither function throws.
struct Observer {
    EventSink emit;
    std::function<void(const Usage&)> count;
};

class Conversation {
public:
    Conversation(const AgentOptions& options, Session& session, WindowKnowledge& window, Observer observer,
                 const CancelToken& cancel);

    // Gathers the project context, if the host wants one and the session has none.
    void gather_project_context();
    void compact_if_due();
    // Recovers from the refusals that a change of history can cure.
    Message ask();
    // Does not look at the threshold. Fails if no summary can be had.
    Compaction compact();

private:
    Request request() const;
    std::int64_t threshold() const;
    bool try_compact(std::int64_t room);
    Compaction compact_into(std::int64_t room, bool needed);
    std::string summarize(std::size_t count, Usage& usage);
    bool recover(const Error& error, int earlier_recoveries);
    bool rewrite(bool (*change)(std::vector<Message>&), const std::string& warning);

    const AgentOptions& options_;
    History& history_;
    WindowKnowledge& window_;
    const Observer observer_;
    const CancelToken cancel_;
    const std::shared_ptr<Provider> provider_;
    const std::vector<ToolSchema> tools_;
    std::string system_prompt_;
};

// run_loop(), for an Agent. It may cancel `input.cancel`.
RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input,
                   WindowKnowledge& window, const std::function<void(const Usage&)>& on_usage);

}  // namespace mini_agent::detail
