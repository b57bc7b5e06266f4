// What the loop, compaction and recovery share during one run.
#pragma once

#include <set>

#include "agent/answer.hpp"
#include "agent/loop.hpp"
#include "agent/views.hpp"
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

// Where a run's events and costs go. No function throws.
struct Observer {
    EventSink emit;
    std::function<void(const Usage&)> count;
    std::function<void()> before_retry = [] {};  // may cancel the run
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
    // The request for the reply to these messages.
    Request request(const std::vector<Message>& messages) const;
    Request request() const { return request(history.messages()); }
    // Limits the reply to what the window has left, and to `max_tokens`.
    Request with_room_for_reply(Request request) const;
    // The most tokens that the provider will ask for; 0 if that is not known.
    int reply_limit(const Request& request) const;

    const std::string& model() const { return model_; }
    void set_model(std::string model);
    // The position of the prompt that the model is working on.
    std::size_t newest_prompt() const;

    enum class Purpose { reply, summary };
    // Asks the provider, and counts what each attempt has cost. While the server refuses max_tokens, it
    // lowers that, also in `request`. The text of a summary is not passed on.
    Result<Message> send(Request& request, Purpose purpose);
    // Whether this turn is still within the bounds of recovery.
    bool may_ask_again() const { return effort.requests < 16 && effort.paid_failures < 2; }
    void announce_retry(const Error& error);
    // Each of these warns only of what is new in this run.
    void limit_replies(int limit);
    void warn_of(const View& used, const Error& refusal);

    const AgentOptions& options;
    History& history;
    ContextState& state;
    const Observer observer;
    const CancelToken cancel;
    const std::shared_ptr<Provider> provider;
    std::string prompt_id;  // of this run's newest prompt, to which steering and the host's text belong
    // What has helped with this server holds until the run ends.
    View view;
    int max_tokens = 0;
    // How far recovery has gone in this turn.
    struct Effort {
        int requests = 0;  // apart from the first and the usual retries
        int paid_failures = 0;
        bool is_searching = false;  // the usual retries are over
    } effort;

private:
    const std::vector<ToolSchema> tools_;
    std::string system_prompt_;
    std::string model_;
    std::set<std::string> warned_of_;
};

// run_loop(), for an Agent. It may cancel `input.cancel`. With `answer`, it goes on until that is satisfied.
RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input, ContextState& state,
                   const std::function<void(const Usage&)>& on_usage, AnswerCheck* answer);

}  // namespace mini_agent::detail
