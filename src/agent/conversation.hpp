// What the loop, compaction and recovery share during one run.
#pragma once

#include "agent/answer.hpp"
#include "agent/loop.hpp"
#include "session/history.hpp"

namespace mini_agent::detail {

// The tighter of two limits, for each of which 0 means none.
template <class T>
T lower_limit(T a, T b) {
    return a > 0 && b > 0 ? std::min(a, b) : std::max(a, b);
}

// What earlier requests have shown about the context, in tokens. An Agent keeps it from run to run.
struct ContextState {
    std::int64_t tried_at = 0;  // a compaction of this size failed or did not help
    bool warned_of_cut = false;
};

// Where a run's events and costs go. Neither function throws.
struct Observer {
    EventSink emit;
    std::function<void(const Usage&)> count;
};

// With the session's project context.
std::string whole_system_prompt(const AgentOptions& options,
                                const std::optional<std::string>& project_context);

class Conversation {
public:
    Conversation(const AgentOptions& settings, Session& session, ContextState& earlier, Observer watcher,
                 const CancelToken& token);

    // Gathers the project context, if the host wants one and the session has none.
    void gather_project_context();
    // The request for the reply to these messages, within the limits that are known.
    Request request(const std::vector<Message>& messages) const;
    Request request() const { return request(history.messages()); }
    // Limits the reply to what the window has left, and to what the server is known to take.
    Request with_room_for_reply(Request request) const;
    // The most tokens that the provider will ask for; 0 if that is not known.
    int reply_limit(const Request& request) const;

    const std::string& model() const { return model_; }
    void set_model(std::string model);
    const ServerLimits& limits() const { return limits_; }
    void learn(const ServerLimits& limits);

    enum class Purpose { reply, summary };
    // Asks the provider, and counts what each attempt has cost. The text of a summary is not passed on.
    Result<Message> send(const Request& request, Purpose purpose, const EventSink& on_event);

    const AgentOptions& options;
    History& history;
    ContextState& state;
    const Observer observer;
    const CancelToken cancel;
    const std::shared_ptr<Provider> provider;
    std::size_t new_prompts =
        0;  // that this run has added since the last reply, steering and the host's text too

private:
    const std::vector<ToolSchema> tools_;
    std::string system_prompt_;
    std::string model_;
    ServerLimits limits_;
};

// run_loop(), for an Agent. It may cancel `input.cancel`. With `answer`, it goes on until that is satisfied.
RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input, ContextState& state,
                   const std::function<void(const Usage&)>& on_usage, AnswerCheck* answer);

}  // namespace mini_agent::detail
