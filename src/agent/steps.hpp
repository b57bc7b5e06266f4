// The steps that a run takes, by the file that has them.
#pragma once

#include "agent/run.hpp"

namespace mini_agent::detail {

class Sender;

// ---- Getting a reply

// reply.cpp. Fails unless it gets a reply that can join the history.
Message next_reply(Run& run);

// compaction.cpp

// The number of tokens above which the context is compacted.
std::int64_t compaction_threshold(const CompactionOptions& options);
// For these two, a summary that fails is a warning. The second returns true if it has compacted.
void compact_if_due(Run& run);
bool compact_after_overflow(Run& run, Sender& sender);
// Does not look at the threshold. Fails if no summary can be had.
Compaction compact_now(Run& run);

// ---- Running its calls

// tool_definitions.cpp. Fails on a tool that the API would not take, and warns of one that is badly
// described.
void check_tool_definitions(Run& run);

// calls.cpp

// Takes each open call to its result, in order. What goes wrong with a call becomes its result. Fails with
// ErrorKind::paused at one that waits.
void run_calls(Run& run);
// The host's decision on the call that waits: its result, or without one that it may run. `reason` is the
// user's, if that result is a denial.
void decide(Run& run, const std::string& id, std::optional<ToolResult> result,
            const std::string& reason = "");

// approval.cpp

struct Verdict {
    std::optional<ToolResult> result{};         // if the call is not to run, or not yet
    std::optional<Json> input{};                // in place of the model's
    std::optional<std::string> shown_change{};  // as change_of() gives it, if the hook has seen a preview
    std::string reason{};                       // of a denial
};
// Asks the hook and waits for its answer. If that allows a change which the call would no longer make, it
// asks again.
Verdict ask_approval(Run& run, const Tool& tool, const ToolUseBlock& call, const ToolContext& context);
// What an approval of the call is tied to, or "". A call that runs with this context reaches the same files.
std::string change_of(const Tool& tool, const Json& input, const ToolContext& context);
ToolResult denial(const std::string& reason);
// The reason for a denial, or "" if after_call has taken it out of the result.
std::string reason_to_save(const std::string& reason, const ToolResultBlock& result);

// watch.cpp

// Starts a record in the journal if the prompt has none in this run, and names it in the session.
Recorder& recorder_of(Run& caller);
struct WatchedCall {
    ToolResult result;
    bool has_run = false;
    bool was_scanned = false;
    CallFiles::Report report{};
};
// Runs the tool, with a scan before and after if undo needs that. Without a copy of the files, it does not
// run.
WatchedCall run_watched(Run& run, const Tool& tool, const Json& input, const ToolContext& context);
// A sub-agent's calls have scans of their own. So if a tool that is being scanned runs one, its scan ends
// before that, and begins anew after it.
void run_outside_of_scan(Run& run, const std::string& call_id, const std::function<void()>& work);

// results.cpp

// The bytes of text that a result may have in the model's window.
std::size_t room_for_result(const Run& run);
// These let after_call see the result, and make it fit to be saved. Of a deferred one, only the details are.
ToolResultBlock checked_result(const Run& run, const ToolUseBlock& call, ToolResult& result);
Json checked_details(const Run& run, const ToolUseBlock& call, ToolResult deferred);
// Saves the result, and then tells the host. If the store fails, the result is kept for close_calls().
void save_result(Run& run, const ToolUseBlock& call, SessionEntry entry);

// sightings.cpp

// The claims whose text the model gets. `call` is as the model has made it.
Sightings confirmed_sightings(std::vector<ClaimedSighting> claims, const ToolUseBlock& call,
                              const ToolResultBlock& result);
// What the model had seen of the file when it wrote its newest reply.
Sightings recall_sightings(const Log& log, const std::string& path);

// closing.cpp

// The calls of the newest reply that have no result.
std::vector<ToolUseBlock> open_calls(const Messages& context);
// The result that the host has given for the call that waits.
SessionEntry answer_entry(const Wait& wait);
// A crash, a branch or a new prompt can leave calls open. They get a result, and are never run.
void close_calls(Run& run);
// What that would save.
std::vector<SessionEntry> closing_entries(const Run& run);
// Does the same if the store has failed to take a result, as memory may not last until the next run.
void retry_unsaved_result(Run& run);

// ---- Taking a prompt back

// undo.cpp
Undone undo_prompt(Run& run, const UndoOptions& options);
Undone redo_prompt(Run& run, const UndoOptions& options);

}  // namespace mini_agent::detail
