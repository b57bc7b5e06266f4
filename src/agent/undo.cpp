// Taking back the newest prompt.
#include "agent/run.hpp"
#include "tools/version.hpp"

namespace mini_agent::detail {

// False if the file is left as it is. `changes` are from the newest to the oldest.
static bool restore(Workspace& workspace, const std::string& name, const std::vector<Json>& changes,
                    const CancelToken& cancel) {
    const std::string path = workspace.resolve(name);
    std::optional<std::string> bytes = "";
    const auto size = workspace.read(
        path, [&](std::string_view piece) { return bytes->append(piece).size() < 1U << 30; }, cancel);
    fail_if_cancelled(cancel);
    // It may be as it was already, if an earlier undo has failed half way.
    const Json& first = member(changes.back(), "undo");
    if (!size) return size.error().kind == ErrorKind::not_found && first == "remove";
    if (Version().add(*bytes).text() == string_at(first, "version")) return true;
    for (const Json& change : changes) {
        if (!bytes || Version().add(*bytes).text() != string_at(change, "version")) return false;
        if (&change == &changes.back() && first == "remove")
            return value_or_fail(workspace.remove(path, cancel)), true;
        bytes = go_back(member(change, "undo"), std::move(*bytes));
    }
    if (bytes) value_or_fail(workspace.write(path, *bytes, cancel));
    return bytes.has_value();
}

Undone undo_prompt(Run& run) {
    if (!run.options.undo) fail(ErrorKind::invalid_argument, "Undo is off: set AgentOptions::undo");
    Undone done;
    std::map<std::string, std::vector<Json>> changes;
    Tree& tree = run.log.tree;
    std::unique_lock<std::mutex> lock = run.log.lock();
    Tree::Position at = tree.leaf();
    for (; done.prompt.id.empty(); at = tree.parent(at)) {
        if (at == 0) fail(ErrorKind::invalid_argument, "There is no prompt to undo");
        const SessionEntry entry = *tree.at(at);
        if (entry.type == "user" && entry.message.author == Author::user) done.prompt = entry.message;
        const Json& file = member(entry.data, "file");
        if (holds_message(entry) && file.contains("changed"))
            changes[std::string(string_at(file, "path"))].push_back(file);
        auto place = done.lasting_calls.begin();
        for (const ToolUseBlock* call : blocks_of<ToolUseBlock>(entry.message)) {
            if (!is_one_of(call->name, {"read", "list_dir", "write", "edit"}))
                place = done.lasting_calls.insert(place, *call) + 1;
        }
    }
    lock.unlock();
    for (const auto& [path, steps] : changes)
        (run.workspace() && restore(*run.workspace(), path, steps, run.cancel) ? done.restored : done.kept)
            .push_back(path);
    run.log.append({meta_entry("undo", "prompt_id", done.prompt.id)}, at);
    run.log.sync();
    return done;
}

}  // namespace mini_agent::detail
