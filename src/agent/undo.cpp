// Taking back the newest prompt.
#include "agent/run.hpp"
#include "os/wait.hpp"
#include "tools/version.hpp"

namespace mini_agent::detail {

// False if the file is left as it is. `changes` are from the newest to the oldest.
static bool restore(Workspace& workspace, const std::string& name, const Json& changes,
                    const CancelToken& cancel) {
    const std::string path = workspace.resolve(name);
    if (name_in_folder(path, workspace.folder()) != with_slashes(name)) return false;  // it has become a link
    std::optional<std::string> bytes = "";
    const auto size = workspace.read(
        path, [&](std::string_view piece) { return bytes->append(piece).size() < 1U << 30; }, cancel);
    fail_if_cancelled(cancel);
    // It may be as it was already, if an earlier undo has failed half way.
    const Json& first = member(changes.back(), "undo");
    if (!size) return size.error().kind == ErrorKind::not_found && first == "remove";
    if (fingerprint_of(*bytes) == string_at(first, "version")) return true;
    for (const Json& change : changes) {
        if (!bytes || fingerprint_of(*bytes) != string_at(change, "version")) return false;
        if (&change == &changes.back() && first == "remove")
            return value_or_fail(workspace.remove(path, cancel)), true;
        bytes = go_back(member(change, "undo"), std::move(*bytes));
    }
    if (bytes) value_or_fail(workspace.write(path, *bytes, cancel));
    return bytes.has_value();
}

// Goes through the entries of a prompt, from the newest to the oldest.
struct Effects {
    void take(const SessionEntry& entry) {
        if (entry.data.contains("copy")) return;  // its original comes later, with the facts
        if (entry.type == "user" && entry.message.author == Author::user) undone.prompt = entry.message;
        if (entry.type == "tool_result") outcomes.emplace_back(string_at(entry.data, "outcome"));
        if (const Json& file = member(entry.data, "file"); holds_message(entry) && file.contains("changed"))
            changes.push_back(file);
        if (entry.type != "assistant") return;
        const std::vector<const ToolUseBlock*> calls = blocks_of<ToolUseBlock>(entry.message);
        outcomes.resize(calls.size());
        for (std::size_t i = 0; i < calls.size(); ++i) {
            const ToolUseBlock& call = *calls[calls.size() - 1 - i];
            if (outcomes[i] == "not_run" || is_one_of(call.name, {"read", "list_dir"})) continue;
            if (!is_one_of(call.name, {"write", "edit"})) {
                undone.lasting_calls.push_back(call);
            } else if (outcomes[i] == "unknown") {
                kept.emplace(string_at(call.input, "path"));
            }
        }
        outcomes.clear();
    }

    Undone undone;
    Strings outcomes;  // of the results since the last reply
    std::vector<Json> changes;
    std::set<std::string> restored, kept;
};

// Whether the change was made in the run's folder, by any name that this has had.
static bool was_made_here(const Run& run, const Json& change) {
    const std::string_view id = string_at(change, "folder_id");
    return run.workspace() && (string_at(change, "folder") == run.folder() ||
                               (!id.empty() && id == folder_id(run.workspace()->folder())));
}

static void restore_files(Run& run, Effects& effects) {
    Strings paths;  // the last changed first, as two may be hard links to one file
    std::map<std::string, Json> changes;
    std::string other_folder;
    bool has_own = false;
    for (const Json& change : effects.changes) {
        const std::string path(string_at(change, "path"));
        if (was_made_here(run, change)) {
            has_own = true;
        } else if (!run.workspace() || !to_path(path).has_root_directory()) {
            other_folder = string_at(change, "folder");
            effects.kept.insert(to_text(to_path(other_folder) / to_path(path)));
            continue;
        }
        if (changes[path].empty()) paths.push_back(path);
        changes[path].push_back(change);
    }
    if (!other_folder.empty() && !has_own)
        reject("The prompt has changed files in ", other_folder,
               ", so undo it there, or where that folder is now");
    for (const std::string& path : paths)
        (restore(*run.workspace(), path, changes[path], run.cancel) ? effects.restored : effects.kept)
            .insert(path);
}

Undone undo_prompt(Run& run) {
    if (!run.options.undo) reject("Undo is off: set AgentOptions::undo");
    Effects effects;
    const std::vector<SessionEntry> unsaved = closing_entries(run);
    for (auto entry = unsaved.rbegin(); entry != unsaved.rend(); ++entry) effects.take(*entry);
    Undone& undone = effects.undone;
    const Tree& tree = run.log.tree;
    std::unique_lock lock = run.log.lock();
    Tree::Position at = tree.leaf();
    for (; undone.prompt.id.empty(); at = tree.parent(at)) {
        if (at == 0) reject("There is no prompt to undo");
        effects.take(*tree.at(at));
    }
    lock.unlock();
    restore_files(run, effects);
    run.log.append({meta_entry("undo", "prompt_id", undone.prompt.id)}, at);
    run.log.sync();
    undone.restored.assign(effects.restored.begin(), effects.restored.end());
    undone.kept.assign(effects.kept.begin(), effects.kept.end());
    std::reverse(undone.lasting_calls.begin(), undone.lasting_calls.end());
    return std::move(undone);
}

}  // namespace mini_agent::detail
