// What an undo or a redo has to do, as the session tells it.
//
// An undo moves the leaf to before the prompt, with an entry that names the old leaf. A redo moves it back
// there. Each first saves an entry that says that it begins, so if it is interrupted, that entry is still at
// the leaf, and the same request takes up its record.
#pragma once

#include "agent/steps.hpp"
#include "files/old_changes.hpp"
#include "session/nested_store.hpp"

namespace mini_agent::detail {

// A record of the journal, or else one change that only the session knows of.
struct ChangeSource {
    enum class Kind { calls, interrupted_attempt, interrupted_opposite };

    std::string record{};
    Kind kind = Kind::calls;
    Change change{};
};

struct UndoTask {
    const char* verb() const { return is_redo ? "redo" : "undo"; }

    SessionEntry first_entry(const std::string& record) const {
        if (is_redo) return meta_entry(RedoBeginsEntry{{record}});
        return meta_entry(UndoBeginsEntry{{record}});
    }

    // When the files are done, these are saved below `new_parent`.
    std::vector<SessionEntry> last_entries(const std::string& record) const {
        if (is_redo) return {meta_entry(RedoEntry{prompt.id, record})};
        std::vector<SessionEntry> entries = new_context;
        entries.push_back(meta_entry(UndoEntry{prompt.id, old_leaf_id, record}));
        return entries;
    }

    bool is_redo = false;
    Message prompt{};
    std::vector<ChangeSource> sources{};  // of what is to be taken back, from the oldest on
    std::vector<ToolUseBlock> lasting_calls{};
    bool has_unwatched_calls = false;
    Position new_parent = 0;
    // For an undo.
    std::string old_leaf_id{};
    std::vector<SessionEntry> new_context{};  // empty unless the context at `new_parent` has to be replaced
};

static bool is_copy(const SessionEntry& entry) { return read_as<CommonNotes>(entry).is_copy; }

static bool is_users_prompt(const SessionEntry& entry) {
    return is_user_entry(entry) && entry.message.author == Author::user && !is_copy(entry);
}

// Goes through the entries of a prompt, from the oldest on.
class PromptReader {
public:
    PromptReader(const Run& run, UndoTask& task) : run_(run), task_(task) {}

    void take(const SessionEntry& entry) {
        if (is_copy(entry)) return;  // its original has come before
        if (is_a<JournalEntry>(entry)) {
            add_record(entry, ChangeSource::Kind::calls);
        } else if (is_a<UndoBeginsEntry>(entry)) {
            add_record(entry, ChangeSource::Kind::interrupted_attempt);
        } else if (is_a<RedoBeginsEntry>(entry)) {
            add_record(entry, ChangeSource::Kind::interrupted_opposite);
        } else if (is_a<SubAgentEntry>(entry)) {
            take_of_sub_agent(entry);
        } else if (is_a<WaitingEntry>(entry)) {
            const auto question = read_as<WaitingEntry>(entry);
            is_call_held_back_ = !question.needs_result && !question.is_sub_agents();
        } else if (is_a<CallBeginsEntry>(entry)) {
            is_call_held_back_ = false;
        } else if (is_reply_entry(entry)) {
            reply_ = entry.message;
            calls_ = blocks_of<ToolUseBlock>(reply_);
            results_ = 0;
        } else if (is_result_entry(entry) && results_ < calls_.size()) {
            take_result(*calls_[results_], read_as<ResultNotes>(entry));
            ++results_;
        }
    }

private:
    void take_of_sub_agent(const SessionEntry& entry) {
        if (!sub_agent_) sub_agent_ = std::make_unique<PromptReader>(run_, task_);
        if (const std::optional<DecodedEntry> inner = decode_entry(line_in(entry)))
            sub_agent_->take(inner->entry);
    }

    // A sub-agent that was killed or given up has a call that never got its result.
    void end_sub_agent() {
        const std::unique_ptr<PromptReader> ended = std::move(sub_agent_);
        if (!ended || ended->results_ == ended->calls_.size() || ended->is_call_held_back_) return;
        ended->take_result(*ended->calls_[ended->results_], {Outcome::unknown});
    }

    void add_record(const SessionEntry& entry, ChangeSource::Kind kind) {
        task_.sources.push_back({read_as<WithRecord>(entry).record, kind});
    }

    void take_result(const ToolUseBlock& call, const ResultNotes& notes) {
        const bool ran_sub_agent = sub_agent_ != nullptr;
        end_sub_agent();
        is_call_held_back_ = false;
        // A sub-agent's own entries have told what it did.
        const bool is_told = ran_sub_agent && notes.coverage == Coverage::nothing;
        if (notes.outcome == Outcome::not_run || is_told) return;
        if (notes.has_old_change()) {
            task_.sources.emplace_back().change = old_change(notes.old_file);
        } else if (notes.coverage == Coverage::nothing) {
            for (const std::string& name : notes.changed) add_unrecorded(name);
        }

        if (effects_of(call, notes) != Effects::anything) return;
        task_.lasting_calls.push_back(call);
        // After a kill, only the record knows.
        const bool may_be_in_record = notes.outcome == Outcome::unknown && !task_.sources.empty();
        if (notes.coverage != Coverage::folder && !may_be_in_record) task_.has_unwatched_calls = true;
    }

    // The result says it, unless the call was killed or undo was off.
    Effects effects_of(const ToolUseBlock& call, const ResultNotes& notes) const {
        if (notes.coverage != Coverage::nothing) return notes.effects;
        const Tool* tool = run_.options.tools.find(call.name);
        return tool ? tool->effects() : Effects::anything;
    }

    void add_unrecorded(const std::string& name) {
        Change& change = task_.sources.emplace_back().change;
        change.base.path = run_.folder();
        change.name = name;
        change.before = uncopied("unrecorded");
        change.after = change.before;
    }

    const Run& run_;
    UndoTask& task_;
    Message reply_;
    std::vector<const ToolUseBlock*> calls_;  // of `reply_`
    std::size_t results_ = 0;
    bool is_call_held_back_ = false;           // the first without a result waits for approval
    std::unique_ptr<PromptReader> sub_agent_;  // of that call
};

// The entries after the newest message, from the leaf up, as far as the newest undo.
static std::vector<SharedEntry> entries_since_last_step(const Log& log) {
    std::vector<SharedEntry> entries;
    for (Position at = log.tree()->leaf(); at != 0; at = log.tree()->parent(at)) {
        const SharedEntry entry = log.entry(at);
        if (holds_message(*entry) || is_a<RewindEntry>(*entry)) break;
        entries.push_back(entry);
        if (is_a<UndoEntry>(*entry)) break;
    }
    return entries;
}

// Whether replace_messages() has since taken out something from before the prompt.
static bool drops_older_text(const Log& log, const SessionEntry& entry, Position prompt) {
    if (!is_a<RewindEntry>(entry)) return false;
    const std::optional<std::string> first_dropped = read_as<RewindEntry>(entry).first_dropped_id;
    return !first_dropped || log.tree()->find(*first_dropped) < prompt;
}

// The branch before the prompt then still has that text. So these entries replace its context with the
// messages that now come before the prompt. A copy of a message keeps its timestamp.
static std::vector<SessionEntry> entries_without_dropped_text(const Messages& context,
                                                              const Message& prompt) {
    const auto is_prompt_or_copy = [&](const Message& message) {
        return is_prompt(message) && message.author == Author::user && message.timestamp == prompt.timestamp;
    };
    const auto is_older = [&](const Message& message) { return message.timestamp < prompt.timestamp; };
    const auto end = std::find_if(context.begin(), context.end(), is_prompt_or_copy);
    if (end == context.end() && !all_of(context, is_older))
        reject(
            "The prompt cannot be undone, as that would bring back messages which have been replaced since");

    std::vector<SessionEntry> entries = {meta_entry(RewindEntry{})};
    for (Message& message : Messages(context.begin(), end)) {
        outdate(message);
        add_copy_of(std::move(message), entries);
    }
    return entries;
}

inline UndoTask task_for_undo(const Run& run) {
    const Log& log = run.log;
    for (const SharedEntry& entry : entries_since_last_step(log)) {
        if (is_a<RedoBeginsEntry>(*entry)) reject("A redo was interrupted, so finish that first");
    }

    std::vector<Position> newest_first;
    Position prompt = log.tree()->leaf();
    while (prompt != 0 && !is_users_prompt(*log.entry(prompt))) {
        newest_first.push_back(prompt);
        prompt = log.tree()->parent(prompt);
    }
    if (prompt == 0) reject("There is no prompt to undo");

    UndoTask task;
    task.prompt = log.entry(prompt)->message;
    task.new_parent = log.tree()->parent(prompt);
    task.old_leaf_id = task.prompt.id;
    PromptReader reader(run, task);
    bool has_dropped_text = false;
    for (auto at = newest_first.rbegin(); at != newest_first.rend(); ++at) {
        const SharedEntry entry = log.entry(*at);
        reader.take(*entry);
        if (drops_older_text(log, *entry, prompt)) has_dropped_text = true;
        if (!is_a<UndoBeginsEntry>(*entry)) task.old_leaf_id = entry->id;
    }
    for (const SessionEntry& result : closing_entries(run)) reader.take(result);

    if (has_dropped_text) task.new_context = entries_without_dropped_text(run.context(), task.prompt);
    return task;
}

static void take_back(const UndoEntry& undo, const Log& log, UndoTask& task) {
    if (!undo.record.empty()) task.sources.push_back({undo.record});
    // A fork has neither of these entries.
    task.new_parent = log.tree()->find(undo.old_leaf_id);
    const Position prompt = log.tree()->find(undo.prompt_id);
    if (prompt != 0) task.prompt = log.entry(prompt)->message;
}

// A redo takes back the changes that the undo has made.
inline UndoTask task_for_redo(const Run& run) {
    const std::vector<SharedEntry> newest_first = entries_since_last_step(run.log);
    UndoTask task;
    task.is_redo = true;
    for (auto shared = newest_first.rbegin(); shared != newest_first.rend(); ++shared) {
        const SessionEntry& entry = **shared;
        if (is_a<UndoBeginsEntry>(entry)) reject("An undo was interrupted, so finish that first");
        if (is_a<RedoBeginsEntry>(entry))
            task.sources.push_back(
                {read_as<WithRecord>(entry).record, ChangeSource::Kind::interrupted_attempt});
        if (is_a<UndoEntry>(entry)) take_back(read_as<UndoEntry>(entry), run.log, task);
    }
    if (task.new_parent == 0)
        reject("There is no undo to take back. A redo works only until the next prompt");
    return task;
}

}  // namespace mini_agent::detail
