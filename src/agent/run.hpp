// One run, and what the steps of its loop share. run.cpp has the loop, turn.cpp the beginning of a turn, and
// steps.hpp lists the other steps.
#pragma once

#include <set>

#include "agent/agent.hpp"
#include "agent/answer.hpp"
#include "agent/meter.hpp"
#include "agent/toolbox.hpp"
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

// The journal's record of the newest prompt. Sub-agents use that of the outermost run.
struct Recording {
    std::unique_ptr<Recorder> recorder;  // null until a call needs it
    bool began_in_this_run = false;      // the prompt did
    Workspace* scanned = nullptr;        // from the scan before a call until the scan after it
};

class Run;

// What a run belongs to. All of it outlives the run.
struct RunLinks {
    std::function<void(const Usage&)> on_usage{};
    AnswerCheck* answer = nullptr;  // the run goes on until this is satisfied
    const std::atomic<bool>* is_agent_destroyed = nullptr;
    Run* parent = nullptr;  // if this is a sub-agent's
};

class Run {
public:
    // It may cancel `given.cancel`.
    Run(const AgentOptions& settings, const Session& session, LoopInput given, RunLinks links = {});
    RunResult go();

    // These two throw nothing.
    void tell(const Event& event);
    void count(const Usage& usage);

    // It is valid until the next change.
    const Messages& context() const { return log.branch().context(); }
    // The request for the reply to these messages.
    Request request(const Messages& messages) const {
        return fitted({model_, system_prompt_, messages, toolbox_.schemas()});
    }
    // Limits the reply to what the window has left, and to what recovery has conceded.
    Request fitted(Request request) const;
    const std::string& model() const { return model_; }
    const Tools& tools() const { return toolbox_.tools(); }
    // For a pause.
    Progress progress() const;

    std::vector<std::shared_ptr<Workspace>> workspaces() const { return toolbox_.workspaces(); }
    // The run's own, or null and "".
    Workspace* workspace() const;
    std::string folder() const;

    // The run that this one is a sub-agent of, or of its sub-agent and so on; else this one.
    Run& outermost() { return links_.parent ? links_.parent->outermost() : *this; }
    // Once a callback or a tool has destroyed the Agent, what its hooks use may be gone too.
    bool is_agent_destroyed() const {
        if (links_.parent) return links_.parent->is_agent_destroyed();
        return links_.is_agent_destroyed && *links_.is_agent_destroyed;
    }

    // The budget of time runs from a run's first step that cannot be taken again.
    void start_clock() { meter_.start_clock(cancel); }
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
    // run.cpp, in the order in which they come.
    void check_start();
    void loop();
    void deal_with_open_calls();
    void finish_paused_turn(const Wait& wait);
    void end_turn();
    void announce_end_of_turn(const Usage& usage);
    void check_for_endless_replies(const Message& reply);
    bool has_more_to_do(const Message& reply);
    Result<> wind_down(Result<> outcome);
    void report_failure(const Error& error);

    // turn.cpp
    void begin_turn();
    void check_limits();
    bool gather_project_context();
    void let_host_prepare();
    Turn ask_host(bool is_resumed);
    void restore_choices_of_host(const Progress& progress);
    void use_tools(Tools tools);
    void save_change_of_tools();
    void deliver_queued();

    // Saves the message, and tells the host.
    void record(Message message, PromptNotes notes = {});
    void record_additions();
    void pass_on_warnings();
    void hold_workspaces();
    void renew_system_prompt();
    std::string change_of_folder() const;
    [[noreturn]] void stop_at_limit(EndReason limit, const std::string& message);

    const Session& session_;
    LoopInput input_;
    const RunLinks links_;
    Meter meter_;
    Toolbox toolbox_;
    std::map<const Workspace*, std::shared_ptr<void>> held_workspaces_;
    std::string model_;
    std::string system_prompt_;

    Messages additions_;  // for the next turn; they wait while the server has paused one
    bool has_looked_at_folder_ = false;
    bool is_in_turn_ = false;  // its reply is saved, and it has not ended
    bool is_done_ = false;
    int cut_offs_in_a_row_ = 0;
    int server_pauses_in_a_row_ = 0;
    RunResult result_;
    std::optional<Error> hosts_error_;  // a callback has thrown it, or before_turn has set it
};

// The host's system prompt or ours, followed by the session's project context.
std::string whole_system_prompt(const AgentOptions& options, const Tools& tools,
                                const std::optional<std::string>& project_context);

// The tighter of two limits, for each of which 0 means none.
inline int lower_limit(int a, int b) { return a > 0 && b > 0 ? std::min(a, b) : std::max(a, b); }

}  // namespace mini_agent::detail
