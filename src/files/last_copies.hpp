// Keeps an undo from removing what may be the last copy of something that is older than the prompt. A file
// that is spared in vain is only left over, so it errs on that side.
#pragma once

#include "files/history.hpp"
#include "files/plan.hpp"

namespace mini_agent::detail {

static void find_what_is_gone(const PlaceHistory& history, Plan& plan) {
    for (const std::string& name : plan.kept) {
        const PathHistory& path = history.paths.at(name);
        // The changes of a call that was killed are not known, but a missing file can be seen.
        const bool is_missing_now =
            path.original.is_uncopied() && history.place.is_local && !history.place.status_of(name);
        if (path.has_lost_original || is_missing_now) plan.gone.insert(name);
    }
}

// After "gzip big.csv", all that is left of a file without a copy is in a new one. Nobody knows in which,
// so all files that commands have made stay.
static bool may_new_files_hold_old_data(const PlaceHistory& history, const Plan& plan) {
    Strings moved;  // the marks of what has no copy, and has come to a new name
    for (const auto& [name, path] : history.paths) {
        if (!path.was_moved_in || path.last.is_kept) continue;
        const FileState& at_the_end = path.last.after;
        const bool was_moved_in_and_removed = at_the_end.is_absent();
        if (was_moved_in_and_removed) return true;
        const bool has_a_mark = at_the_end.is_uncopied();
        if (has_a_mark) moved.push_back(at_the_end.content);
    }
    // What has only been renamed is still whole.
    for (const std::string& name : plan.gone) {
        const auto renamed = std::find(moved.begin(), moved.end(), history.paths.at(name).original.content);
        if (renamed == moved.end()) return true;
        moved.erase(renamed);
    }
    return false;
}

// Whether a folder above it has taken the place of a file or a link. That is the user's for certain, and
// comes first.
static bool is_in_the_way(const std::string& name, const Plan& plan) {
    for (std::string above = parent_name(name); !above.empty(); above = parent_name(above)) {
        const auto step = plan.steps.find(above);
        if (step == plan.steps.end()) continue;
        const FileState& wanted = step->second.wanted;
        if (!wanted.is_absent() && !wanted.is_folder()) return true;
    }
    return false;
}

// Fills `gone` and `spared`, and takes the latter out of the steps. Each step and each kept path must have a
// history.
inline void spare_last_copies(const PlaceHistory& history, Plan& plan) {
    find_what_is_gone(history, plan);
    const bool spares_all = may_new_files_hold_old_data(history, plan);
    std::set<std::string> expendable = {Blake2b::hash("")};  // and the versions that this undo puts back
    for (const auto& [name, step] : plan.steps) {
        if (step.wanted.is_file()) expendable.insert(step.wanted.content);
    }
    for (const auto& [name, step] : plan.steps) {
        const PathHistory& path = history.paths.at(name);
        const bool removes_file = step.now.is_file() && step.wanted.is_absent();
        const bool may_be_old = path.was_moved_in || (spares_all && path.is_on_disk);
        const bool is_last_copy = removes_file && may_be_old && expendable.count(step.now.content) == 0;
        if (is_last_copy && !is_in_the_way(name, plan)) plan.spared.insert(name);
    }
    for (const std::string& name : plan.spared) {
        plan.steps.erase(name);
        plan.kept.insert(name);
    }
}

}  // namespace mini_agent::detail
