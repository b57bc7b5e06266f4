// What an undo or a redo has to do, as the session tells it.
//
// An undo moves the leaf to before the prompt, with an entry that names the old leaf. A redo moves it back
// there. Each first saves an entry that says that it begins, so if it is interrupted, that entry is still at
// the leaf, and the same request takes up its record.
#pragma once

#include "agent/run.hpp"
#include "files/old_changes.hpp"

namespace mini_agent::detail {

// A record of the journal, or else one change that only the session knows of.
struct ChangeSource {
    enum class Kind { calls, interrupted_attempt, interrupted_opposite };

    std::string record{};
    Kind kind = Kind::calls;
    Change change{};
};

struct UndoTask {
    const char* verb = "undo";  // or "redo"
    Message prompt{};
    std::vector<ChangeSource> sources{};  // of what is to be taken back, from the oldest on
    std::vector<ToolUseBlock> lasting_calls{};
    bool has_unwatched_calls = false;
    // When the files are done, these entries are saved below that position. The last gets the record's id.
    std::vector<SessionEntry> last_entries{};
    Tree::Position below = 0;
};

static bool is_users_prompt(const SessionEntry& entry) {
    return entry.type == "user" && entry.message.author == Author::user && !entry.data.contains("copy");
}

static std::string record_in(const SessionEntry& entry) {
    return std::string(string_at(entry.data, "record"));
}

// Goes through the entries of a prompt, from the oldest on.
class PromptReader {
public:
    PromptReader(const Run& run, UndoTask& task) : run_(run), task_(task) {}

    void take(const SessionEntry& entry) {
        if (entry.data.contains("copy")) return;  // its original has come before
        const std::string_view type = meta_type(entry);
        if (type == "journal") task_.sources.push_back({record_in(entry)});
        if (type == "undo_begins")
            task_.sources.push_back({record_in(entry), ChangeSource::Kind::interrupted_attempt});
        if (type == "redo_begins")
            task_.sources.push_back({record_in(entry), ChangeSource::Kind::interrupted_opposite});
        if (entry.type == "assistant") {
            reply_ = entry.message;
            calls_ = blocks_of<ToolUseBlock>(reply_);
            results_ = 0;
        }
        if (entry.type == "tool_result" && results_ < calls_.size()) take_result(*calls_[results_++], entry);
    }

private:
    void take_result(const ToolUseBlock& call, const SessionEntry& entry) {
        const std::string_view outcome = string_at(entry.data, "outcome");
        if (outcome == "not_run") return;
        const std::string_view watched = string_at(entry.data, "watched");
        const Json& old_fact = member(entry.data, "file");
        if (old_fact.contains("changed")) {
            task_.sources.emplace_back().change = old_change(old_fact);
        } else if (watched.empty()) {
            for (const std::string& name : files_changed_by(entry)) add_unrecorded(name);
        }

        if (effects_of(call, entry) != Effects::anything) return;
        task_.lasting_calls.push_back(call);
        // After a kill, only the record knows.
        const bool may_be_watched = watched == "folder" || (outcome == "unknown" && !task_.sources.empty());
        if (!may_be_watched) task_.has_unwatched_calls = true;
    }

    // The result says it, unless the call was killed or undo was off.
    Effects effects_of(const ToolUseBlock& call, const SessionEntry& entry) const {
        if (entry.data.contains("effects")) return effects_named(string_at(entry.data, "effects"));
        const Tool* tool = run_.options.tools.find(call.name);
        return tool ? tool->effects() : Effects::anything;
    }

    void add_unrecorded(const std::string& name) {
        Change& change = task_.sources.emplace_back().change;
        change.base.path = run_.folder();
        change.name = name;
        change.before = change.after = uncopied("unrecorded");
    }

    const Run& run_;
    UndoTask& task_;
    Message reply_;
    std::vector<const ToolUseBlock*> calls_;  // of `reply_`
    std::size_t results_ = 0;
};

// The entries after the newest message, from the leaf up, as far as the newest undo.
static std::vector<Tree::Entry> entries_since_last_step(const Tree& tree) {
    std::vector<Tree::Entry> entries;
    for (Tree::Position at = tree.leaf(); at != 0; at = tree.parent(at)) {
        const Tree::Entry entry = tree.at(at);
        if (holds_message(*entry) || meta_type(*entry) == "rewind") break;
        entries.push_back(entry);
        if (meta_type(*entry) == "undo") break;
    }
    return entries;
}

// Whether replace_messages() has since taken out something from before the prompt.
static bool drops_older_text(const Tree& tree, const SessionEntry& entry, Tree::Position prompt) {
    if (meta_type(entry) != "rewind") return false;
    return tree.find(std::string(string_at(entry.data, "first_dropped_id"))) < prompt;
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

    std::vector<SessionEntry> entries = {meta_entry("rewind", "first_dropped_id", Json())};
    for (Message message : Messages(context.begin(), end)) {
        outdate(message);
        for (SessionEntry& entry : entries_for(std::move(message))) {
            entry.data["copy"] = true;
            entries.push_back(std::move(entry));
        }
    }
    return entries;
}

inline UndoTask task_for_undo(Run& run) {
    const std::vector<SessionEntry> unsaved_results = closing_entries(run);
    const auto lock = run.log.lock();
    const Tree& tree = run.log.tree;
    for (const Tree::Entry& entry : entries_since_last_step(tree)) {
        if (meta_type(*entry) == "redo_begins") reject("A redo was interrupted, so finish that first");
    }

    std::vector<Tree::Position> newest_first;
    Tree::Position prompt = tree.leaf();
    for (; prompt != 0 && !is_users_prompt(*tree.at(prompt)); prompt = tree.parent(prompt))
        newest_first.push_back(prompt);
    if (prompt == 0) reject("There is no prompt to undo");

    UndoTask task{"undo", tree.at(prompt)->message};
    task.below = tree.parent(prompt);
    PromptReader reader(run, task);
    Tree::Position old_leaf = prompt;
    bool has_dropped_text = false;
    for (auto at = newest_first.rbegin(); at != newest_first.rend(); ++at) {
        const Tree::Entry entry = tree.at(*at);
        reader.take(*entry);
        has_dropped_text = has_dropped_text || drops_older_text(tree, *entry, prompt);
        if (meta_type(*entry) != "undo_begins") old_leaf = *at;
    }
    for (const SessionEntry& result : unsaved_results) reader.take(result);

    if (has_dropped_text) task.last_entries = entries_without_dropped_text(tree.context(), task.prompt);
    task.last_entries.push_back(
        meta_entry("undo", "prompt_id", task.prompt.id, "old_leaf_id", tree.id(old_leaf)));
    return task;
}

// A redo takes back the changes that the undo has made.
inline UndoTask task_for_redo(Run& run) {
    const auto lock = run.log.lock();
    const Tree& tree = run.log.tree;
    const std::vector<Tree::Entry> newest_first = entries_since_last_step(tree);
    UndoTask task{"redo"};
    for (auto entry = newest_first.rbegin(); entry != newest_first.rend(); ++entry) {
        const std::string_view type = meta_type(**entry);
        const std::string record = record_in(**entry);
        if (type == "undo_begins") reject("An undo was interrupted, so finish that first");
        if (type == "redo_begins") task.sources.push_back({record, ChangeSource::Kind::interrupted_attempt});
        if (type != "undo") continue;
        if (!record.empty()) task.sources.push_back({record});
        // A fork has neither of these entries.
        task.below = tree.find(std::string(string_at((*entry)->data, "old_leaf_id")));
        const Tree::Position prompt = tree.find(std::string(string_at((*entry)->data, "prompt_id")));
        if (prompt != 0) task.prompt = tree.at(prompt)->message;
    }
    if (task.below == 0) reject("There is no undo to take back. A redo works only until the next prompt");
    task.last_entries = {meta_entry("redo", "prompt_id", task.prompt.id)};
    return task;
}

}  // namespace mini_agent::detail
