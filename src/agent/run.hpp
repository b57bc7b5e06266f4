// One run: what it owns, and the steps that its loop takes.
#pragma once

#include <set>

#include "agent/agent.hpp"
#include "agent/answer.hpp"
#include "agent/views.hpp"
#include "files/call_files.hpp"
#include "session/log.hpp"

namespace mini_agent::detail {

class Run {
public:
    // It may cancel `given.cancel`. With `answer`, it goes on until that is satisfied.
    Run(const AgentOptions& settings, const Session& session, LoopInput given,
        std::function<void(const Usage&)> on_usage = nullptr, AnswerCheck* answer = nullptr);
    RunResult go();

    // These two throw nothing.
    void tell(const Event& event);
    void count(const Usage& usage);
    // Saves the message, with `facts` beside it, and tells the host.
    void record(Message message, Json facts = {});

    // The context. It is valid until the next change.
    const Messages& context() const { return log.tree.context(); }
    // The request for the reply to these messages.
    Request request(const Messages& messages) const {
        return fitted({model, system_prompt_, messages, tools_});
    }
    // Limits the reply to what the window has left, and to `max_tokens`.
    Request fitted(Request request) const;
    // Those of the built-in tools. The first is the run's own: that of write and edit, if they are there.
    std::vector<std::shared_ptr<Workspace>> workspaces() const;
    // The run's own, or null and "".
    Workspace* workspace() const;
    std::string folder() const { return workspace() ? mend_utf8(workspace()->folder()) : ""; }
    // Cancels the run if it has used up its tokens.
    void check_budget_before_retry();

    const AgentOptions& options;
    Log& log;
    const CancelToken cancel;
    const std::shared_ptr<Provider> provider;
    std::string model;
    bool is_done = false;

    std::unique_ptr<Recorder> recorder;  // for the newest prompt, once a call needs it
    bool has_new_prompt = false;         // that prompt has come in this run

    // What has helped with this server holds until the run ends.
    View view;
    int max_tokens = 0;
    std::set<std::string> warned_of;
    // How far recovery has gone in this turn.
    struct Effort {
        int requests = 0;  // apart from the first and the usual retries
        int paid_failures = 0;
        bool is_searching = false;  // the usual retries are over
    } effort;

private:
    void loop();
    void check_start();
    void begin_turn();
    void end_turn();
    std::string change_of_folder() const;
    void let_host_prepare();
    void deliver_queued();
    void record_additions();
    bool budget_is_used_up() const;
    [[noreturn]] void stop_at_limit(EndReason limit, const std::string& message);

    const Session& session_;
    LoopInput input_;
    const std::function<void(const Usage&)> on_usage_;
    AnswerCheck* const answer_;
    const std::vector<ToolSchema> tools_;
    std::string system_prompt_;
    Messages additions_;  // for the next turn; they wait while the server has paused one
    int turn_ = 0;
    bool is_in_turn_ = false;
    int cut_offs_ = 0, server_pauses_ = 0;  // in a row
    RunResult result_;
    std::optional<Error> callback_error_;
};

// With the session's project context.
std::string whole_system_prompt(const AgentOptions& options, const Tree& tree);

// approval.cpp

struct Verdict {
    std::optional<ToolResult> result{};         // if the call is not to run
    std::optional<Json> input{};                // in place of the model's
    std::optional<std::string> shown_change{};  // as change_of() gives it, if the hook has seen a preview
};
// Asks the hook and waits for its answer. If that allows a change which the call would no longer make, it
// asks again.
Verdict ask_approval(Run& run, const Tool& tool, const ToolUseBlock& call, const ToolContext& context);
// What an approval of the call is tied to, or "". A call that runs with this context reaches the same files.
std::string change_of(const Tool& tool, const Json& input, const ToolContext& context);

// calls.cpp. What goes wrong with a call becomes its result.

// Fails on a tool that the API would refuse, and warns of one that is badly described.
void check_tool_definitions(Run& run);
// The calls of the newest reply that have no result.
std::vector<ToolUseBlock> open_calls(const Messages& context);
// Runs the open calls in order, and saves each result. Fails with ErrorKind::paused at one that waits.
void run_calls(Run& run);
// Saves the result of the waiting call, or without one that it may run.
void decide(Run& run, const std::string& id, std::optional<ToolResult> result);
inline ToolResult denial(std::string why) {
    return ToolResult::error("The call was denied" + (why.empty() ? "" : ": " + std::move(why)));
}
// A crash or a branch can leave calls without results. They are answered, and never run again. A result
// that the store has failed to take is tried again, and then given up if that is allowed.
void close_calls(Run& run, bool may_give_up = true);
// What that would save.
std::vector<SessionEntry> closing_entries(Run& run);

// sightings.cpp

// The claims whose text the model gets. `call` is as the model has made it.
Sightings confirmed_sightings(std::vector<ClaimedSighting> claims, const ToolUseBlock& call,
                              const ToolResultBlock& result);
// What the model had seen of the file when it wrote its newest reply.
Sightings recall_sightings(Log& log, const std::string& path);

// reply.cpp. docs/recovery.md says what is tried if the server refuses a request.

// Fails unless it gets a reply that can join the history.
Message next_reply(Run& run);
enum class Purpose { reply, summary, summary_in_place };
// Asks the provider, and counts what each attempt has cost. While the server refuses max_tokens, it lowers
// that, also in `request`. The text of a summary is not passed on. A reply that the window has cut off comes
// with the refusal that it amounts to.
struct Sent {
    Result<Message> reply = Error{};
    std::optional<Error> refusal{};  // set if another request may do better
};
Sent send(Run& run, Request& request, Purpose purpose);
void announce_retry(Run& run, const Error& error);
// Warns of what is new in this run.
void warn_of(Run& run, const View& view, const Error& refusal);

// compaction.cpp

// The number of tokens above which the context is compacted.
std::int64_t compaction_threshold(const CompactionOptions& wanted);
// For these two, a summary that fails is a warning. The second returns true if it has compacted.
void compact_if_due(Run& run);
bool compact_after(Run& run, const Error& overflow);
// Does not look at the threshold. Fails if no summary can be had.
Compaction compact_now(Run& run);

// undo.cpp
Undone undo_prompt(Run& run, const UndoOptions& options);
Undone redo_prompt(Run& run, const UndoOptions& options);

// watch.cpp

// Starts a record in the journal if the prompt has none in this run, and names it in the session.
Recorder& recorder_of(Run& run);
struct WatchedCall {
    ToolResult result;
    bool has_run = false;
    bool was_scanned = false;
    CallFiles::Report report{};
};
// Runs the tool, with a scan before and after if undo needs that. Without a copy of the files, it does not
// run.
WatchedCall run_watched(Run& run, const Tool& tool, const Json& input, const ToolContext& context);

// In the order of the enum.
inline constexpr const char* effects_names[] = {"anything", "reads", "records"};
inline Effects effects_named(std::string_view name) {
    if (name == "reads") return Effects::reads;
    return name == "records" ? Effects::records : Effects::anything;
}

// The tighter of two limits, for each of which 0 means none.
inline int lower_limit(int a, int b) { return a > 0 && b > 0 ? std::min(a, b) : std::max(a, b); }

}  // namespace mini_agent::detail
