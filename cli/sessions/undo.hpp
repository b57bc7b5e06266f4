// --undo and --redo
#pragma once

#include "../options/agent_options.hpp"
#include "../terminal/screen.hpp"
#include "../text/calls.hpp"
#include "history.hpp"
#include "open.hpp"

inline void print_paths(const std::string& label, const Strings& paths) {
    for (const std::string& path : paths) note(label + spelled_out_on_one_line(path));
}

inline void print_kept(const ma::Undone& undone) {
    std::map<std::string, const char*> remarks;
    for (const std::string& path : undone.kept)
        remarks[path] =
            " is kept as it is: there is no copy of it, or git ignores it and it has changed since";
    for (const std::string& path : undone.gone)
        remarks[path] = " is not brought back: no copy of it was kept, or another file has taken its place";
    for (const std::string& path : undone.spared)
        remarks[path] =
            " is kept as it is: it may be the last copy of something that the prompt has moved or removed";
    for (const auto& [path, remark] : remarks) warn(spelled_out_on_one_line(path) + remark);
}

inline void print_undone(const ma::Undone& undone, const Options& options) {
    const bool is_undo = options.action == Action::undo;
    const std::string prompt = first_line(prompt_in(undone.prompt));
    if (options.undo.dry_run) {
        note((is_undo ? "[Would undo] " : "[Would redo] ") + prompt);
        print_paths("  Would restore ", undone.restored);
        print_paths("  Would remove ", undone.removed);
    } else {
        note((is_undo ? "[Undone] " : "[Redone] ") + prompt);
        print_paths("  Restored ", undone.restored);
        print_paths("  Removed ", undone.removed);
    }
    print_kept(undone);
    for (const std::string& warning : undone.warnings) warn(warning);
    if (!undone.lasting_calls.empty())
        note("What these did outside the project, in .git or in folders that git ignores is not undone:");
    for (const ma::ToolUseBlock& call : undone.lasting_calls)
        note("  " + call_heading(call.name, call.input));
}

inline void print_copies(const ma::Undone& undone, const Options& options) {
    if (undone.copies.empty()) return;
    const std::filesystem::path folder = to_path(undone.copies.begin()->second).parent_path();
    const bool is_undo = options.action == Action::undo;
    const std::string way_back = is_undo ? " Until the next prompt, --redo brings it back." : "";
    note("What was replaced or removed is kept in " + to_text(folder) + "." + way_back);
    // Only after force can some of it be the user's own work.
    if (!options.undo.force) return;
    for (const auto& [path, copy] : undone.copies)
        note("  " + to_text(to_path(copy).filename()) + "  " + spelled_out_on_one_line(path));
}

[[noreturn]] inline void fail_to_undo(ma::Error error, const ma::Agent& agent, const Options& options) {
    const bool can_be_forced =
        error.kind == ma::ErrorKind::conflict || error.kind == ma::ErrorKind::not_found;
    if (can_be_forced && !options.undo.force && !error.hint.empty()) error.hint += " (add --force)";
    const bool is_all_undone = options.action == Action::undo && agent.messages().empty();
    if (is_all_undone && error.hint.empty())
        error.hint = "for an earlier session, see --list and use --session";
    fail(to_string(error));
}

inline ExitStatus undo_or_redo(const Options& options) {
    // The session's settings restrict the model, which takes no part in this.
    ma::AgentOptions plain = agent_options(options, {}, make_workspace(options, {}, {}));
    plain.undo = true;
    ma::Agent agent(std::move(plain), open_existing_session(options.session));

    // A signal rolls back what has been done.
    const ma::CancelToken cancel;
    SignalActions actions;
    actions.interrupt = [cancel](int /*number*/) {
        cancel.cancel();
        return true;
    };
    watch_signals(actions);

    const bool is_undo = options.action == Action::undo;
    const ma::Result<ma::Undone> undone =
        is_undo ? agent.undo(options.undo, cancel) : agent.redo(options.undo, cancel);
    if (!undone) fail_to_undo(undone.error(), agent, options);
    print_undone(*undone, options);
    print_copies(*undone, options);
    if (undone->conflicts.empty()) return exit_completed;
    note("It would be refused without --force, as someone else may have changed these:");
    print_paths("  ", undone->conflicts);
    return exit_error;
}
