// --undo and --redo
#pragma once

#include "../text/calls.hpp"
#include "reports.hpp"

// A name can hold a newline, or characters that hide others.
inline std::string shown_name(const std::string& name) {
    if (name.find('\n') == std::string::npos) return spelled_out(name);
    return ma::Json(name).dump(-1, ' ', true, ma::Json::error_handler_t::replace);
}

inline void print_undone(const ma::Undone& undone, const Flags& flags) {
    const bool is_plan = flags.undo_options.dry_run;
    const char* done = flags.undo ? "[Undone]" : "[Redone]";
    const char* planned = flags.undo ? "[Would undo]" : "[Would redo]";
    note((is_plan ? planned : done) + (" " + first_line(prompt_in(undone.prompt))));
    for (const std::string& path : undone.restored)
        note((is_plan ? "  Would restore " : "  Restored ") + shown_name(path));
    for (const std::string& path : undone.removed)
        note((is_plan ? "  Would remove " : "  Removed ") + shown_name(path));
    for (const std::string& path : undone.kept)
        warn(shown_name(path) +
             " is kept as it is: there is no copy of it, or git ignores it and it has changed since");
    for (const std::string& warning : undone.warnings) warn(warning);
    if (!undone.lasting_calls.empty()) note("What these did outside the project's files cannot be undone:");
    for (const ma::ToolUseBlock& call : undone.lasting_calls)
        note("  " + call_heading(call.name, call.input));
}

inline void print_copies(const ma::Undone& undone, const Flags& flags) {
    if (undone.copies.empty()) return;
    const std::filesystem::path folder = to_path(undone.copies.begin()->second).parent_path();
    const std::string way_back = flags.undo ? "Until the next prompt, --redo brings it back." : "";
    note("What was replaced or removed is kept in " + to_text(folder) + ". " + way_back);
    // Only after force can some of it be the user's own work.
    if (!flags.undo_options.force) return;
    for (const auto& [path, copy] : undone.copies)
        note("  " + to_text(to_path(copy).filename()) + "  " + shown_name(path));
}

// Returns the exit status.
inline int undo_or_redo(ma::Agent& agent, const Flags& flags) {
    // A signal rolls back what has been done.
    const ma::CancelToken cancel;
    const auto interrupt = [cancel](int /*number*/) {
        cancel.cancel();
        return true;
    };
    watch_signals({interrupt, [](const std::function<void()>& stop) { stop(); }, [] {}});

    const ma::Result<ma::Undone> undone =
        flags.undo ? agent.undo(flags.undo_options, cancel) : agent.redo(flags.undo_options, cancel);
    if (!undone) {
        ma::Error error = undone.error();
        const bool force_helps =
            error.kind == ma::ErrorKind::conflict || error.kind == ma::ErrorKind::not_found;
        if (force_helps && !flags.undo_options.force && !error.hint.empty()) error.hint += " (add --force)";
        quit(1, to_string(error));
    }
    print_undone(*undone, flags);
    print_copies(*undone, flags);
    if (undone->conflicts.empty()) return 0;
    note("It would be refused without --force, as someone else may have changed these:");
    for (const std::string& path : undone->conflicts) note("  " + shown_name(path));
    return 1;
}
