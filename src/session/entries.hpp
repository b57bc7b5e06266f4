// The kinds of entries, each as a struct. docs/formats.md describes them as they stand in a file.
//
// An entry is held as a SessionEntry, whose `data` has all that the file has, also what a later version has
// added. Only this file knows the keys in it. The rest of the library goes through read_as() and
// write_into().
#pragma once

#include "files/effects.hpp"
#include "session/fields.hpp"
#include "session/session.hpp"

namespace mini_agent::detail {

// ---- What is saved beside a message

// Any entry but a custom one may have these.
struct CommonNotes {
    Usage spent{};         // billed since the entry before, apart from the entry's own message
    bool is_copy = false;  // replace_messages() has appended the message again

    void describe(Fields& fields) {
        fields.unless_empty("spent", spent);
        fields.unless_empty("copy", is_copy);
    }
};

// For a message from the user's side, other than a result.
struct PromptNotes {
    std::string folder{};          // where the tools work, if that is new
    bool is_project_note = false;  // its text is from project_context_update()

    void describe(Fields& fields) {
        fields.unless_empty("folder", folder);
        fields.unless_empty("project_note", is_project_note);
    }
};

enum class Outcome { ran, not_run, unknown };

// What the journal has of a call.
enum class Coverage {
    nothing,  // undo was off, or the call did not run to its end
    writes,   // what it has changed through write and edit
    folder,   // all that it has changed in the working folder
};

struct ResultNotes {
    Outcome outcome = Outcome::ran;
    Sightings seen{};   // for the guard on write
    Strings changed{};  // the names of the files that write and edit have changed
    Coverage coverage = Coverage::nothing;
    Effects effects = Effects::anything;  // the tool's; known only if there is some coverage
    Json old_file{};                      // what 0.3.0 saved of a file; see files/old_changes.hpp
    std::string reason_for_denial{};

    void describe(Fields& fields) {
        fields.by_name("outcome", outcome, {"ran", "not_run", "unknown"});
        fields.unless_empty("seen", seen);
        fields.unless_empty("changed", changed);
        fields.by_name("watched", coverage, {"nothing", "writes", "folder"});
        fields.by_name("effects", effects, {"anything", "reads", "records"});
        fields.unless_empty("file", old_file);
        fields.unless_empty("reason", reason_for_denial);
    }

    bool has_old_change() const { return old_file.contains("changed"); }

    // Whichever release has saved them.
    Strings changed_files() const {
        if (has_old_change()) return {std::string(string_at(old_file, "path"))};
        return changed;
    }
};

// ---- Meta entries that change the context

// A summary takes the place of older messages. The entry also carries what no summary may lose, so that
// nothing before it has to be read.
struct CompactionEntry {
    static constexpr const char* type = "compaction";
    std::string summary{};
    std::optional<std::string> first_kept_id{};  // nothing: no message is kept
    std::string folder{};
    std::string project_note{};
    Strings users_words{};
    std::string changed_files{};  // the newest first, each after a newline
    std::int64_t tokens_after = 0;
    std::string tools_hash{};  // of the newest ToolsEntry
    // The newest sandbox of the server's.
    std::string container{};
    std::int64_t container_expires_at = 0;
    Strings instructions_files{};  // the skills and rule files that the model has read, from the oldest on

    void describe(Fields& fields) {
        fields.always("summary", summary);
        fields.always("first_kept_id", first_kept_id);
        fields.always("folder", folder);
        fields.always("note", project_note);
        fields.always("words", users_words);
        fields.always("changed", changed_files);
        fields.always("tokens_after", tokens_after);
        fields.unless_empty("tools", tools_hash);
        fields.unless_empty("container", container);
        if (!container.empty()) fields.always("container_expires_at", container_expires_at);
        fields.unless_empty("instructions", instructions_files);
    }
};

// replace_messages() drops the newest messages.
struct RewindEntry {
    static constexpr const char* type = "rewind";
    std::optional<std::string> first_dropped_id{};  // nothing: all are dropped

    void describe(Fields& fields) { fields.always("first_dropped_id", first_dropped_id); }
};

struct WithoutFields {
    void describe(Fields& /*fields*/) {}
};

// The messages so far lose their thinking, whose signatures the server has rejected.
struct DropThinkingEntry : WithoutFields {
    static constexpr const char* type = "drop_thinking";
};

// Requests have other tools from here on. Thinking is signed for the tools too, so it is outdated.
struct ToolsEntry {
    static constexpr const char* type = "tools";
    std::string hash{};  // of those that before_turn has chosen; "" for the agent's own

    void describe(Fields& fields) { fields.always("hash", hash); }
};

// The text that follows the system prompt. The first in a session holds on every branch.
struct ProjectContextEntry {
    static constexpr const char* type = "project_context";
    std::string text{};

    void describe(Fields& fields) { fields.always("text", text); }
};

// ---- Meta entries on a call that waits. agent/calls.cpp has the states of a call.

// How far a run has come, so that the one which resumes it goes on as if there had been no pause.
struct Progress {
    std::int64_t turn = 0;
    Usage usage{};
    std::int64_t milliseconds = 0;
    // What before_turn has changed.
    std::string model{};
    Strings removed_tools{};
    Strings replaced_tools{};
    bool has_added_tools = false;  // a replacement counts too

    void describe(Fields& fields) {
        fields.always("turn", turn);
        fields.unless_empty("usage", usage);
        fields.always("milliseconds", milliseconds);
        fields.unless_empty("model", model);
        fields.unless_empty("removed_tools", removed_tools);
        fields.unless_empty("replaced_tools", replaced_tools);
        fields.unless_empty("has_added_tools", has_added_tools);
    }
};

// The run has paused at the first call that has no result.
struct WaitingEntry {
    static constexpr const char* type = "waiting";
    std::optional<ToolUseBlock> call{};  // nothing only in a damaged file
    bool needs_result = false;           // otherwise it needs an approval
    bool ends_run = false;               // an earlier call of the reply has set `stop`
    Json details{};                      // the host's
    // An approval holds only in this folder, and for the same `change` in the details of the tool's preview.
    // For write and edit, that is a hash of the path and of the lines that go and come.
    std::string folder{};
    std::string change{};
    bool is_overtaken = false;  // it repeats a question on which another branch has gone on
    Progress progress{};
    // If `call` is a sub-agent's, the calls that have led to it, as they ran. The first is this session's
    // own.
    std::vector<ToolUseBlock> parents{};

    bool is_sub_agents() const { return !parents.empty(); }

    void describe(Fields& fields) {
        fields.always("call", call);
        fields.always("needs_result", needs_result);
        fields.always("stop", ends_run);
        fields.always("folder", folder);
        fields.always("details", details);
        fields.always("change", change);
        fields.unless_empty("overtaken", is_overtaken);
        fields.unless_empty("parents", parents);
        progress.describe(fields);
    }
};

// The host has answered.
struct DecisionEntry {
    static DecisionEntry allowing() { return {}; }

    static constexpr const char* type = "decision";
    std::optional<ToolResultBlock> result{};  // nothing: the call may run
    bool ends_run = false;
    Usage usage{};  // of the result, for the budget
    std::string reason_for_denial{};

    void describe(Fields& fields) {
        fields.unless_empty("result", result);
        fields.unless_empty("reason", reason_for_denial);
        fields.unless_empty("usage", usage);
        if (result) fields.always("stop", ends_run);
    }
};

// The allowed call is about to run, and is never run again.
struct CallBeginsEntry : WithoutFields {
    static constexpr const char* type = "call_begins";
};

// One entry of the session of a sub-agent, which the first call without a result runs. It ends that call's
// wait, as the sub-agent has gone on.
struct SubAgentEntry {
    static constexpr const char* type = "sub_agent";
    Json entry{};  // as a line of its file would have it

    void describe(Fields& fields) { fields.always("entry", entry); }
};

// ---- Meta entries for undo. A `record` is the id of one in the journal.

struct WithRecord {
    std::string record{};

    void describe(Fields& fields) { fields.always("record", record); }
};

// The record has the changes of the calls that follow.
struct JournalEntry : WithRecord {
    static constexpr const char* type = "journal";
};

// Files are about to change as the record says. If one of these is still on the branch, that was interrupted.
struct UndoBeginsEntry : WithRecord {
    static constexpr const char* type = "undo_begins";
};
struct RedoBeginsEntry : WithRecord {
    static constexpr const char* type = "redo_begins";
};

// It is the child of the entry before the prompt, so the leaf has moved there.
struct UndoEntry {
    static constexpr const char* type = "undo";
    std::string prompt_id{};
    std::string old_leaf_id{};
    std::string record{};  // "" if no file had to change

    void describe(Fields& fields) {
        fields.always("prompt_id", prompt_id);
        fields.always("old_leaf_id", old_leaf_id);
        fields.unless_empty("record", record);
    }
};

// It is the child of the undo's old leaf.
struct RedoEntry {
    static constexpr const char* type = "redo";
    std::string prompt_id{};
    std::string record{};

    void describe(Fields& fields) {
        fields.always("prompt_id", prompt_id);
        fields.unless_empty("record", record);
    }
};

// It takes the leaf away from an undo or a redo that has failed.
struct RolledBackEntry : WithoutFields {
    static constexpr const char* type = "rolled_back";
};

// ---- Other meta entries

// It carries CommonNotes::spent when no other entry is due.
struct UsageEntry : WithoutFields {
    static constexpr const char* type = "usage";
};

// For AgentOptions::audit.
struct SettingsEntry {
    static constexpr const char* type = "settings";
    std::string model{};
    std::string system_prompt{};
    Json tools{};

    void describe(Fields& fields) {
        fields.always("model", model);
        fields.always("system_prompt", system_prompt);
        fields.always("tools", tools);
    }
};

// For Session::set_property(). The newest of a name holds on every branch.
struct PropertyEntry {
    static constexpr const char* type = "property";
    std::string name{};
    Json value{};

    void describe(Fields& fields) {
        fields.always("name", name);
        fields.always("value", value);
    }
};

// It stands for an old entry that the store no longer has.
struct LostEntry : WithoutFields {
    static constexpr const char* type = "lost";
};

// ---- Telling, reading and making entries

inline bool is_user_entry(const SessionEntry& entry) { return entry.type == "user"; }
inline bool is_reply_entry(const SessionEntry& entry) { return entry.type == "assistant"; }
inline bool is_result_entry(const SessionEntry& entry) { return entry.type == "tool_result"; }
inline bool is_custom_entry(const SessionEntry& entry) { return entry.type == "custom"; }

inline bool holds_message(const SessionEntry& entry) {
    return is_user_entry(entry) || is_reply_entry(entry) || is_result_entry(entry);
}

// "" for an entry that is no meta entry.
inline std::string_view meta_type(const SessionEntry& entry) {
    return entry.type == "meta" ? string_at(entry.data, "type") : "";
}

template <class Meta>
bool is_a(const SessionEntry& entry) {
    return meta_type(entry) == Meta::type;
}

// The data of a custom entry is the host's, so it reads as if it were empty.
template <class T>
T read_as(const SessionEntry& entry) {
    T value;
    Fields fields = Fields::reading(entry.data);
    if (!is_custom_entry(entry) && !entry.data.is_null()) value.describe(fields);
    return value;
}

// Keys that `value` does not write stay as they are.
template <class T>
void write_into(SessionEntry& entry, T value) {
    Fields fields = Fields::writing(entry.data);
    value.describe(fields);
}

// A new entry has no id until the log gives it one.
inline SessionEntry new_entry(const char* type, Message message, Json data = {}) {
    return {"", std::nullopt, type, message.timestamp, std::move(message), std::move(data)};
}

template <class Meta>
SessionEntry meta_entry(Meta meta) {
    SessionEntry entry = new_entry("meta", {}, make_object("type", Meta::type));
    write_into(entry, std::move(meta));
    return entry;
}

inline SessionEntry custom_entry(Json data) { return new_entry("custom", {}, std::move(data)); }

inline SessionEntry result_entry(const Block& result, ResultNotes notes = {}) {
    SessionEntry entry = new_entry("tool_result", message_from(Author::library, {result}));
    write_into(entry, std::move(notes));
    return entry;
}

// One entry for each result in the message, and then one for the rest of it.
inline std::vector<SessionEntry> entries_for(Message message) {
    const bool is_reply = message.role == Role::assistant;
    std::vector<SessionEntry> entries;
    for (const Block& block : std::exchange(message.content, {})) {
        if (!is_reply && block.get_if<ToolResultBlock>()) {
            entries.push_back(result_entry(block));
            entries.back().timestamp = message.timestamp;
        } else {
            message.content.push_back(block);
        }
    }
    const bool has_only_results = !entries.empty() && message.content.empty();
    if (!has_only_results) entries.push_back(new_entry(is_reply ? "assistant" : "user", std::move(message)));
    return entries;
}

// Adds the entries for a message that the session has had before.
inline void add_copy_of(Message message, std::vector<SessionEntry>& entries) {
    for (SessionEntry& entry : entries_for(std::move(message))) {
        write_into(entry, CommonNotes{{}, true});
        entries.push_back(std::move(entry));
    }
}

}  // namespace mini_agent::detail
