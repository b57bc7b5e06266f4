// Giving a result to each call that is not going to run, as the API demands one for every call.
#include "agent/steps.hpp"
#include "core/open_calls.hpp"

namespace mini_agent::detail {

std::vector<ToolUseBlock> open_calls(const Messages& context) {
    const std::size_t after_reply = first_unseen(context);
    // Only the results of its calls may follow the reply. Once a prompt has, it is too late for the others.
    const bool has_gone_on = after_reply + 1 < context.size();
    if (after_reply == 0 || has_gone_on || is_prompt(context.back())) return {};

    OpenCalls calls;
    for (const ToolUseBlock* call : blocks_of<ToolUseBlock>(context[after_reply - 1])) calls.add(*call);
    for (const Block& block : context.back().content) {
        if (block.get_if<ToolResultBlock>()) calls.answer(block);
    }
    std::vector<ToolUseBlock> open;
    for (const auto& [call, result] : calls.pairs()) {
        if (!result) open.push_back(*call);
    }
    return open;
}

SessionEntry answer_entry(const Wait& wait) {
    MINI_AGENT_DETAIL_ASSERT(wait.is_answered() && !wait.question->is_sub_agents());
    ResultNotes notes;
    notes.outcome = wait.question->needs_result ? Outcome::ran : Outcome::not_run;
    notes.reason_for_denial = wait.decision->reason_for_denial;
    return result_entry(*wait.decision->result, std::move(notes));
}

static SessionEntry unknown_outcome_entry(const std::string& id) {
    return result_entry(unknown_outcome(id), {Outcome::unknown});
}

static SessionEntry closing_entry_for_first(const Wait& wait, const std::string& id) {
    if (wait.question && wait.question->is_sub_agents()) {
        const char* words =
            "The sub-agent had begun and was waiting, but the user went on. Check what it has done.";
        return result_entry(ToolResultBlock{id, words, true}, {Outcome::unknown});
    }
    if (wait.is_answered()) return answer_entry(wait);
    if (!wait.question || wait.is_overtaken) return unknown_outcome_entry(id);
    if (wait.question->needs_result) {
        const char* words = "This call had begun, but the user went on before its result came.";
        return result_entry(ToolResultBlock{id, words, true}, {Outcome::unknown});
    }
    const char* words = "This call did not run: the user went on while it waited for approval.";
    return result_entry(ToolResultBlock{id, words, true}, {Outcome::not_run});
}

// Calls run in order, so a later one has not begun, unless it has on another branch.
static SessionEntry closing_entry_for_later(const Wait& wait, const std::string& id) {
    if (wait.is_overtaken) return unknown_outcome_entry(id);
    return result_entry(never_began(id), {Outcome::not_run});
}

// Whether the store has failed to take the result of the first open call.
static bool has_unsaved_result(const Run& run) {
    const std::optional<Carryover::UnsavedResult>& unsaved = run.carryover.unsaved_result;
    return unsaved && !run.context().empty() && unsaved->after_id == run.context().back().id;
}

std::vector<SessionEntry> closing_entries(const Run& run) {
    const Wait wait = run.log.tree()->wait();
    std::vector<SessionEntry> entries;
    for (const ToolUseBlock& call : open_calls(run.context())) {
        if (!entries.empty()) {
            entries.push_back(closing_entry_for_later(wait, call.id));
        } else if (has_unsaved_result(run)) {
            entries.push_back(run.carryover.unsaved_result->entry);
        } else {
            entries.push_back(closing_entry_for_first(wait, call.id));
        }
    }
    return entries;
}

static void save_closing_entries(Run& run, std::vector<SessionEntry> entries) {
    run.log.append(std::move(entries));
    run.carryover.unsaved_result.reset();
    run.tell(MessageEvent{run.context().back()});
}

// What the call has changed stays known, but the model has seen nothing of it.
static SessionEntry without_content(const SessionEntry& result) {
    auto notes = read_as<ResultNotes>(result);
    notes.seen.clear();
    const std::string& id = result.message.content[0].get_if<ToolResultBlock>()->tool_use_id;
    return result_entry(unknown_outcome(id), std::move(notes));
}

void close_calls(Run& run) {
    std::vector<SessionEntry> entries = closing_entries(run);
    if (guarded([&] { save_closing_entries(run, entries); })) return;
    // A store may never take this result, as for its size. The conversation has to go on all the same.
    if (has_unsaved_result(run)) entries[0] = without_content(entries[0]);
    save_closing_entries(run, std::move(entries));
}

void retry_unsaved_result(Run& run) {
    if (has_unsaved_result(run)) (void)guarded([&] { save_closing_entries(run, closing_entries(run)); });
}

}  // namespace mini_agent::detail
