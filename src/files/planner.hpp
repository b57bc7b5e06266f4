// Makes the plan of an undo, by comparing the history of each path with what is there now.
#pragma once

#include "files/history.hpp"
#include "files/ignored.hpp"
#include "files/last_copies.hpp"
#include "files/plan.hpp"

namespace mini_agent::detail {

class Planner {
public:
    Planner(const PlaceHistory& history, const Journal& journal, bool force, const CancelToken& cancel)
        : history_(history), place_(history.place), journal_(journal), force_(force), cancel_(cancel) {}

    Plan make() {
        plan_.place = &place_;
        for (const auto& [name, path] : history_.paths) plan_path(name, path);
        excuse_ignored();
        spare_last_copies(history_, plan_);
        if (!place_.is_local) return std::move(plan_);
        provide_folders();
        empty_folders();
        keep_hard_links();
        open_read_only_folders();
        return std::move(plan_);
    }

private:
    void plan_path(const std::string& name, const PathHistory& path) {
        if (path.last.is_kept) {
            plan_.kept.insert(name);
            return;
        }
        Step step{{}, path.original, reach_for(name, path)};
        std::string bytes;
        step.now = look(name, step.reach, &bytes);
        const bool is_as_left =
            may_have_left(path.last, step.now, journal_, [&] { return std::optional(bytes); });
        step.replaced = path.last.is_restore && is_as_left ? path.last.before : step.now;
        if (!step.now.inode.empty()) hard_links_[step.now.inode].push_back(name);

        if (is_same(step.now, step.wanted)) {
            if (!is_same(step.replaced, step.wanted)) plan_.steps[name] = std::move(step);
            return;
        }
        // What is too large to copy may have been moved here, and be the only one of its kind.
        const bool may_give_way = force_ && step.now.is_file() && !step.wanted.is_absent();
        const bool lacks_copy = step.wanted.is_uncopied() || (path.last.after.is_uncopied() && !may_give_way);
        const bool is_someone_elses = path.was_changed_in_between || !is_as_left;
        if (!lacks_copy && is_someone_elses && !force_) {
            plan_.conflicts.insert(name);
        } else if (lacks_copy || step.now.is_uncopied() || is_dropped(step.wanted)) {
            plan_.kept.insert(name);
        } else {
            plan_.steps[name] = std::move(step);
        }
    }

    bool is_dropped(const FileState& state) const { return state.is_file() && !journal_.load(state.content); }

    // What write and edit have changed goes back the way that it came, unless there is more to it than bytes.
    Reach reach_for(const std::string& name, const PathHistory& path) const {
        if (!place_.is_local) return Reach::workspace;
        const FileState& wanted = path.original;
        if (path.is_on_disk || !(wanted.is_file() || wanted.is_absent())) return Reach::disk;
        const std::optional<EntryStatus> status = place_.status_of(name);
        if (!status) return wanted.mode ? Reach::disk : Reach::workspace;
        const bool is_plain_file = status->kind == EntryStatus::Kind::file && !status->has_hard_links;
        const bool keeps_mode = !wanted.mode || *wanted.mode == status->mode;
        return is_plain_file && keeps_mode ? Reach::workspace : Reach::disk;
    }

    FileState look(const std::string& name, Reach reach, std::string* bytes = nullptr) {
        const FileState state = place_.look(name, reach, cancel_, bytes);
        const bool is_other_file = reach != Reach::workspace && !state.is_absent() && !has_exact_name(name);
        return is_other_file ? FileState() : state;
    }

    // Where case means nothing, "a" is also found after it was renamed to "A".
    bool has_exact_name(const std::string& name) {
        if (name.empty() || is_absolute_name(name)) return true;
        const std::string parent = parent_name(name);
        if (names_in_.count(parent) == 0) {
            const auto names =
                guarded([&] { return list_directory(to_path(place_.path_of(parent)), SIZE_MAX); });
            if (!names) return true;
            names_in_[parent] = *names;
        }
        const Strings& names = names_in_[parent];
        const std::string last = name.substr(name.rfind('/') + 1);
        const bool is_listed = std::binary_search(names.begin(), names.end(), last) ||
                               std::binary_search(names.begin(), names.end(), last + "/");
        return is_listed && has_exact_name(parent);
    }

    std::set<std::string> ignored(const std::set<std::string>& names) const {
        return place_.is_local ? ignored_among(names, to_path(place_.base.path), cancel_)
                               : std::set<std::string>();
    }

    void excuse_ignored() {
        for (const std::string& name : ignored(plan_.conflicts)) {
            plan_.conflicts.erase(name);
            plan_.kept.insert(name);
        }
    }

    bool is_or_holds_kept(const std::string& name) const {
        const auto below = plan_.kept.lower_bound(name + "/");
        return plan_.kept.count(name) != 0 || (below != plan_.kept.end() && starts_with(*below, name + "/"));
    }

    Strings names_of_steps() const {
        Strings names;
        for (const auto& [name, step] : plan_.steps) names.push_back(name);
        return names;
    }

    // What goes back needs its folder, which someone may have removed or replaced.
    void provide_folders() {
        for (const std::string& name : names_of_steps()) {
            const auto step = plan_.steps.find(name);
            if (step == plan_.steps.end() || step->second.wanted.is_absent()) continue;
            const std::optional<std::string> obstacle = provide_folder(parent_name(name));
            if (!obstacle) continue;
            // The folder goes back to a file that someone had put in its place, so what is in it has to go.
            const bool loses_its_folder = plan_.steps.count(*obstacle) != 0 && !step->second.now.is_absent();
            if (force_ && loses_its_folder) {
                step->second.wanted = {};
                continue;
            }
            plan_.steps.erase(name);
            if (force_ || plan_.kept.count(*obstacle) != 0) {
                plan_.kept.insert(name);
            } else {
                plan_.conflicts.insert(*obstacle);
            }
        }
    }

    // Nothing if there will be a folder of this name. Else the name of what is in the way.
    std::optional<std::string> provide_folder(const std::string& name) {
        if (name.empty()) return std::nullopt;
        if (std::optional<std::string> obstacle = provide_folder(parent_name(name))) return obstacle;
        const FileState folder{FileState::Kind::folder};
        if (const auto found = plan_.steps.find(name); found != plan_.steps.end()) {
            Step& step = found->second;
            if (step.wanted.is_absent()) {
                step.wanted = step.now.is_folder() ? step.now : folder;
                step.reach = Reach::disk;
            }
            return step.wanted.is_folder() ? std::nullopt : std::optional(name);
        }
        const FileState now = look(name, Reach::disk);
        if (now.is_folder()) return std::nullopt;
        const bool may_replace = force_ && !now.is_uncopied() && plan_.kept.count(name) == 0;
        if (!now.is_absent() && !may_replace) return name;
        plan_.steps[name] = {now, folder, Reach::disk, now};
        return std::nullopt;
    }

    // A folder can only go if all in it goes.
    void empty_folders() {
        const Strings names = names_of_steps();
        for (auto name = names.rbegin(); name != names.rend(); ++name) {
            const Step& step = plan_.steps.at(*name);
            if (!step.now.is_folder() || step.wanted.is_folder()) continue;
            const std::set<std::string> staying = what_stays_in(*name);
            if (staying.empty()) continue;
            // A new folder may stay for what someone else has put there. One in the place of a file may not.
            if (step.wanted.is_absent()) {
                plan_.steps.erase(*name);
            } else if (!force_ || !remove_by_force(staying)) {
                plan_.steps.erase(*name);
                name_obstacles(*name, staying);
            }
        }
    }

    std::set<std::string> what_stays_in(const std::string& folder) const {
        std::set<std::string> staying;
        for (const FolderEntry& entry : read_folder(to_path(place_.path_of(folder)), SIZE_MAX)) {
            const std::string name = child_name(folder, entry.name);
            const auto step = plan_.steps.find(name);
            if (step == plan_.steps.end() || !step->second.wanted.is_absent()) staying.insert(name);
        }
        return staying;
    }

    void name_obstacles(const std::string& folder, const std::set<std::string>& staying) {
        const std::set<std::string> excused = ignored(staying);
        bool holds_up = false;
        for (const std::string& name : staying) {
            if (force_ || is_or_holds_kept(name) || excused.count(name) != 0) continue;
            plan_.conflicts.insert(name);
            holds_up = true;
        }
        if (!holds_up) plan_.kept.insert(folder);
    }

    // Adds steps that remove these and all in them. It adds none if any of that cannot be copied first.
    bool remove_by_force(std::set<std::string> names) {
        std::map<std::string, Step> removals;
        while (!names.empty()) {
            const std::string name = std::move(names.extract(names.begin()).value());
            const FileState now = look(name, Reach::disk);
            if (now.is_uncopied() || is_or_holds_kept(name) || ends_with(name, "/.git")) return false;
            removals[name] = {now, {}, Reach::disk, now};
            if (now.is_folder()) names.merge(what_stays_in(name));
        }
        for (auto& [name, removal] : removals) plan_.steps[name] = std::move(removal);
        return true;
    }

    // A file that had hard links then and has them now is changed in place, so that all its names go back
    // together. That needs them to agree on what they go back to.
    void keep_hard_links() {
        for (const auto& [inode, names] : hard_links_) {
            std::vector<Step*> linked;
            bool agree = true;
            for (const std::string& name : names) {
                const auto step = plan_.steps.find(name);
                if (step == plan_.steps.end()) agree = false;
                if (step != plan_.steps.end() && step->second.wanted.inode == inode)
                    linked.push_back(&step->second);
            }
            for (const Step* step : linked) agree = agree && is_same(step->wanted, linked[0]->wanted);
            for (Step* step : linked) step->reach = agree ? Reach::disk_through_hard_links : Reach::disk;
        }
    }

    // A folder that has a step is writable while the plan is carried out. These steps change nothing else.
    void open_read_only_folders() {
        std::set<std::string> parents;
        for (const auto& [name, step] : plan_.steps) {
            if (!is_absolute_name(name)) parents.insert(parent_name(name));
        }
        for (const std::string& name : parents) {
            if (name.empty() || plan_.steps.count(name) != 0) continue;
            const FileState now = look(name, Reach::disk);
            const bool is_read_only = now.is_folder() && now.mode && (*now.mode & 0200U) == 0;
            if (is_read_only) plan_.steps[name] = {now, now, Reach::disk, now};
        }
    }

    const PlaceHistory& history_;
    const UndoPlace& place_;
    const Journal& journal_;
    const bool force_;
    const CancelToken& cancel_;
    Plan plan_;
    std::map<std::string, Strings> names_in_;    // by folder
    std::map<std::string, Strings> hard_links_;  // the paths that have each inode now
};

}  // namespace mini_agent::detail
