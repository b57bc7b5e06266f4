// Sorts the changes of a prompt by path, and sums up those of each.
#pragma once

#include <list>

#include "files/old_changes.hpp"

namespace mini_agent::detail {

struct PathHistory {
    FileState original;  // before the prompt's first change
    Change last;
    bool was_changed_in_between = false;  // by someone else
    bool is_on_disk = false;              // some change was made there, and not through a workspace
    bool was_moved_in = false;            // by some change; see moved_in.hpp
    // Some change has removed what was there, or has put a small file in the place of something without a
    // copy.
    bool has_lost_original = false;
};

// Whether `state` is what a crash leaves of a file that was being overwritten in place.
static bool is_mixture(const FileState& state, const std::string& bytes, const Change& change,
                       const Journal& journal) {
    if (!state.is_file() || !change.before.is_file() || !change.after.is_file()) return false;
    const std::optional<std::string> before = journal.load(change.before.content);
    const std::optional<std::string> after = journal.load(change.after.content);
    if (!before || !after || bytes.size() < std::min(before->size(), after->size())) return false;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
        const bool is_old = at < before->size() && bytes[at] == (*before)[at];
        const bool is_new = at < after->size() && bytes[at] == (*after)[at];
        if (!is_old && !is_new) return false;
    }
    return true;
}

// Whether the change can have left the path in this state. For a file, `bytes` gives its content if it can.
inline bool may_have_left(const Change& change, const FileState& state, const Journal& journal,
                          const std::function<std::optional<std::string>()>& bytes) {
    if (is_same(state, change.after)) return true;
    if (change.is_finished) return false;
    if (is_same(state, change.before)) return true;
    // One kind gives way to another in two steps, as does a link. A folder gets its mode last.
    if (state.is_absent()) return !change.before.is_file() || !change.after.is_file();
    if (state.is_folder()) return change.before.is_folder() || change.after.is_folder();
    const std::optional<std::string> content = state.is_file() ? bytes() : std::nullopt;
    return content && is_mixture(state, *content, change, journal);
}

// `changes` are those of one path, from the oldest on.
static PathHistory sum_up(const std::vector<Change>& changes, const Journal& journal) {
    PathHistory history{changes[0].before, changes[0]};
    for (const Change& change : changes) {
        history.is_on_disk = history.is_on_disk || change.is_on_disk;
        history.was_moved_in = history.was_moved_in || change.is_moved_in;
        if (change.is_kept) {
            history.was_changed_in_between = true;  // which counts if the prompt has gone on since
        } else if (change.is_restore) {
            // That attempt has settled all that came before it, perhaps by force.
            history.original = change.after;
            history.was_changed_in_between = false;
        } else if (&change != changes.data()) {
            // A scan does not read a large file, so it cannot be compared with what write has left.
            const bool is_comparable = !(change.before.is_uncopied() && history.last.after.is_file()) &&
                                       !(change.before.is_file() && history.last.after.is_uncopied());
            const auto bytes = [&] { return journal.load(change.before.content); };
            if (is_comparable && !may_have_left(history.last, change.before, journal, bytes))
                history.was_changed_in_between = true;
        }
        const bool loses_it =
            change.after.is_absent() || (change.before.is_uncopied() && change.after.is_file());
        if (loses_it && !change.is_kept && !history.original.is_absent()) history.has_lost_original = true;
        history.last = change;
    }
    return history;
}

struct PlaceHistory {
    explicit PlaceHistory(std::shared_ptr<Workspace> workspace) : place(std::move(workspace)) {}

    UndoPlace place;
    std::vector<Change> changes;  // from the oldest on, with names that are relative to this place
    std::map<std::string, PathHistory> paths;
};

class Histories {
public:
    // `workspaces` are those of the tools, with the main one first.
    Histories(Journal& journal, const std::vector<std::shared_ptr<Workspace>>& workspaces)
        : journal_(journal) {
        for (const std::shared_ptr<Workspace>& workspace : workspaces) places.emplace_back(workspace);
    }

    void add(Change change) {
        PlaceHistory* home = home_of(change);
        if (!home) {
            elsewhere[change.base.path].insert(change.name);
            return;
        }
        if (is_absolute_name(change.name)) change.name = name_in_folder(change.name, home->place.base.path);
        home->changes.push_back(std::move(change));
    }

    // Fills the paths of each place. False if the journal has lost a listing that this needs.
    bool sum_up_all(const fs::path& session_file, const CancelToken& cancel) {
        bool is_complete = true;
        for (PlaceHistory& home : places) {
            std::map<std::string, std::vector<Change>> by_name;
            for (const Change& change : home.changes) {
                if (change.unseen_since.empty()) {
                    by_name[change.name].push_back(change);
                } else if (const auto before = load_listing(journal_.scans() / change.unseen_since)) {
                    for (Change& found : unseen_changes(home, *before, session_file, cancel))
                        by_name[found.name].push_back(std::move(found));
                } else {
                    is_complete = false;
                }
            }
            for (auto& [name, changes] : by_name) {
                work_out_old_changes(changes, home.place, journal_, cancel);
                home.paths.emplace(name, sum_up(changes, journal_));
            }
        }
        return is_complete;
    }

    std::list<PlaceHistory> places;
    // The names that were changed in folders which no tool works in now, by folder.
    std::map<std::string, std::set<std::string>> elsewhere;

private:
    PlaceHistory* home_of(const Change& change) {
        const BaseFolder& base = change.base;
        const bool needs_disk = change.is_on_disk || !change.unseen_since.empty();
        // A folder that was renamed keeps its id, and one that was made anew its name.
        for (PlaceHistory& home : places) {
            if (!base.id.empty() && home.place.base.id == base.id) return &home;
        }
        for (PlaceHistory& home : places) {
            if (home.place.base.path == base.path && (home.place.is_local || !needs_disk)) return &home;
        }
        // A file outside the folder can be reached from anywhere on its machine.
        if (base.id.empty() || !is_absolute_name(change.name)) return nullptr;
        for (PlaceHistory& home : places) {
            if (home.place.is_local) return &home;
        }
        return &places.emplace_back(local_workspace());
    }

    // Nobody knows whether the call or someone else has changed these paths. So each gets a change that
    // leaves it as it was before the call, and whatever is found there later counts as someone else's.
    std::vector<Change> unseen_changes(const PlaceHistory& home, const Listing& before,
                                       const fs::path& session_file, const CancelToken& cancel) const {
        std::map<std::string, Change> changes;
        // A later call may have changed a path back to what it was.
        for (const Change& other : home.changes) {
            const std::optional<FileState> state =
                other.name.empty() ? std::nullopt : state_in(before, other.name);
            if (state && !state->is_uncopied()) changes[other.name] = {{}, other.name, *state, *state, true};
        }
        const ScanTarget target{to_path(home.place.base.path), session_file};
        for (const auto& [name, then, now] : scan_after(journal_, target, before, cancel))
            changes[name] = {{}, name, then, now.is_uncopied() ? now : then, true};

        std::vector<Change> list;
        list.reserve(changes.size());
        for (auto& [name, change] : changes) list.push_back(std::move(change));
        return list;
    }

    Journal& journal_;
};

}  // namespace mini_agent::detail
