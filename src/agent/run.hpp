// One run, and what the steps of its loop share. run.cpp has the loop, and steps.hpp lists the steps.
#pragma once

#include <set>

#include "agent/agent.hpp"
#include "agent/answer.hpp"
#include "agent/view.hpp"
#include "files/call_files.hpp"
#include "session/state.hpp"

namespace mini_agent::detail {

// What recovery has given up so that the server takes a request. It holds until the run ends.
struct Concessions {
    View view;
    int max_tokens = 0;  // 0: the provider's own
    // The user is told of each of these once.
    std::set<std::string> reported_losses;
    bool has_reported_max_tokens = false;
};

// The journal's record of the newest prompt.
struct Recording {
    std::unique_ptr<Recorder> recorder;  // null until a call needs it
    bool began_in_this_run = false;      // the prompt did
};

class Run {
public:
    // It may cancel `given.cancel`. With `answer`, it goes on until that is satisfied.
    Run(const AgentOptions& settings, const Session& session, LoopInput given,
        std::function<void(const Usage&)> on_usage = nullptr, AnswerCheck* answer = nullptr);
    RunResult go();

    // These two throw nothing.
    void tell(const Event& event);
    void count(const Usage& usage);

    // It is valid until the next change.
    const Messages& context() const { return log.branch().context(); }
    // The request for the reply to these messages.
    Request request(const Messages& messages) const {
        return fitted({model_, system_prompt_, messages, tools_});
    }
    // Limits the reply to what the window has left, and to what recovery has conceded.
    Request fitted(Request request) const;
    const std::string& model() const { return model_; }
    // The number of the turn that is going on.
    int turn() const { return turn_; }

    // Those of the built-in tools. The first is the run's own: that of write and edit, if they are there.
    std::vector<std::shared_ptr<Workspace>> workspaces() const;
    // The run's own, or null and "".
    Workspace* workspace() const;
    std::string folder() const;

    // Makes this turn the last, as a result with `stop` does.
    void end_after_turn() { is_done_ = true; }
    bool ends_after_turn() const { return is_done_; }
    // Cancels the run if it has used up its tokens.
    void check_budget_before_retry();

    const AgentOptions& options;
    Log& log;
    Carryover& carryover;
    const CancelToken cancel;
    const std::shared_ptr<Provider> provider;
    Concessions concessions;
    Recording recording;

private:
    // In the order in which they come.
    void prepare_and_loop();
    void check_start();
    void loop();
    void deal_with_open_calls();
    void finish_paused_turn(const WaitingEntry& question);
    void begin_turn();
    void gather_project_context();
    void let_host_prepare();
    void deliver_queued();
    void end_turn();
    void announce_end_of_turn(const Usage& usage);
    void check_for_endless_replies(const Message& reply);
    bool has_more_to_do(const Message& reply);
    void check_limits();
    Result<> wind_down(Result<> outcome);
    void report_failure(const Error& error);

    // Saves the message, and tells the host.
    void record(Message message, PromptNotes notes = {});
    void record_additions();
    void pass_on_warnings();
    std::string change_of_folder() const;
    bool budget_is_used_up() const;
    [[noreturn]] void stop_at_limit(EndReason limit, const std::string& message);

    const Session& session_;
    LoopInput input_;
    const std::function<void(const Usage&)> on_usage_;
    AnswerCheck* const answer_;
    const std::vector<ToolSchema> tools_;
    std::string model_;
    std::string system_prompt_;

    Messages additions_;  // for the next turn; they wait while the server has paused one
    int turn_ = 0;
    bool has_looked_at_folder_ = false;
    bool is_in_turn_ = false;  // its reply is saved, and it has not ended
    bool is_done_ = false;
    int cut_offs_in_a_row_ = 0;
    int server_pauses_in_a_row_ = 0;
    RunResult result_;
    std::optional<Error> callback_error_;
};

// The host's system prompt or ours, followed by the session's project context.
std::string whole_system_prompt(const AgentOptions& options,
                                const std::optional<std::string>& project_context);

// The tighter of two limits, for each of which 0 means none.
inline int lower_limit(int a, int b) { return a > 0 && b > 0 ? std::min(a, b) : std::max(a, b); }

}  // namespace mini_agent::detail
