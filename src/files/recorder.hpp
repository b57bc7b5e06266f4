// Puts the changes of a run's calls into the journal. No version is replaced before its copy is on the disk.
#pragma once

#include "files/moved_in.hpp"
#include "files/prune.hpp"
#include "files/record.hpp"
#include "files/scan.hpp"
#include "workspace/workspace.hpp"

namespace mini_agent::detail {

inline BaseFolder base_of(Workspace& workspace) {
    BaseFolder base{workspace.folder()};
    if (workspace.is_local()) base.id = folder_id(base.path);
    return base;
}

struct RecorderSettings {
    JournalOptions journal;
    // Those of the run's tools, which an undo will have too.
    std::vector<std::shared_ptr<Workspace>> workspaces;
    std::function<fs::path()> session_file;
    bool is_same_prompt = false;  // the run goes on with a prompt that an earlier one has begun
};

// It is not safe between threads.
class Recorder {
public:
    // Starts a record.
    Recorder(RecorderSettings settings, const CancelToken& cancel)
        : settings_(std::move(settings)), journal_(settings_.journal) {
        const auto lock = journal_.lock(cancel);
        record_.emplace(journal_);
        if (const auto status = entry_status(journal_.records() / id())) began_ = status->modified;
    }

    const std::string& id() const { return record_->id(); }

    // Records the change before it is made. If this fails, it must not be made. `old` is null for a new file.
    void begin_write(Workspace& workspace, const std::string& path, const std::string* old,
                     std::string_view bytes, const CancelToken& cancel) {
        const auto lock = journal_.lock(cancel);
        Change change{base_of(workspace)};
        change.name = is_runs_folder(change.base.path) || !workspace.is_local()
                          ? name_in_folder(path, change.base.path)
                          : with_slashes(path);
        if (old) change.before = journal_.keep(*old);
        change.after = journal_.keep(bytes);
        const bool hides_file =
            workspace.is_local() && workspace.is_unsaved(path) && !is_missing(to_path(path));
        if (hides_file) record_->add_spare(journal_.keep(File(to_path(path)).read(SIZE_MAX)), change.name);
        journal_.sync();
        std::vector<Change> changes = {change};
        if (workspace.is_local()) changes = as_on_this_machine(std::move(change), to_path(path), cancel);
        new_file_ = workspace.is_local() && !old ? to_path(path) : fs::path();
        for (const Change& one : changes) record_->add(one);
        record_->save();
    }

    // Without this line, an undo takes the file for either version, so a failure here loses nothing.
    void end_write(WriteOutcome outcome, const CancelToken& cancel) {
        if (outcome == WriteOutcome::done && !new_file_.empty()) add_mode_of(new_file_);
        record_->add_outcome(outcome);
        (void)guarded([&] { record_->save(); });
        count_and_prune(journal_, cancel);
    }

    // Keeps a copy of the workspace's folder. If this fails, the call must not run. False if the folder is
    // past the bounds.
    bool begin_scan(Workspace& workspace, const ScanNotice& notice, const CancelToken& cancel) {
        const BaseFolder base = base_of(workspace);
        if (too_large_.count(base.path) != 0) return false;
        const auto lock = journal_.lock(cancel);
        const Listing cached = take_cached_listing(base);
        std::optional<Listing> listing =
            scan_before(journal_, target_at(base.path), cached, settings_.is_same_prompt, notice, cancel);
        if (!listing) {
            too_large_.insert(base.path);
            return false;
        }
        settings_.is_same_prompt = true;
        const std::string name = concat(id(), "-", ++scans_);
        const std::size_t size = save_listing(*listing, journal_.scans() / name);
        if (cached.empty()) journal_.growth += size;  // else it will take the place of that
        record_->add_scan_begin(base, name);
        record_->save();
        scan_ = {base, name, std::move(*listing)};
        return true;
    }

    // Records what the call has changed. If this fails, the listing from before stays in the journal, and an
    // undo can still be forced.
    void end_scan(Workspace& workspace, const CancelToken& cancel) {
        const ScanTarget target = target_at(workspace.folder());  // the call may have moved it
        const std::vector<Difference> found = scan_after(journal_, target, scan_.before, cancel);
        const std::set<std::string> moved_in = files_moved_in(found, scan_.before, target.folder, began_);
        const auto lock = journal_.lock(cancel);
        for (const auto& [name, before, after] : found) {
            record_->add({scan_.base, name, before, after, true});
            if (moved_in.count(name) != 0) record_->add_moved_in();
        }
        record_->add_scan_end();
        record_->save();
        (void)guarded([&] { cache_listing(); });
        scan_ = {};
    }

    void prune(const CancelToken& cancel) { count_and_prune(journal_, cancel); }

private:
    struct CachedListing {
        EntryStatus file;
        Listing listing;
    };

    // So that an undo can tell if someone else changes it. A workspace may have kept the file off the disk.
    void add_mode_of(const fs::path& path) {
        const auto status = guarded([&] { return entry_status(path); });
        if (status && *status && (*status)->kind == EntryStatus::Kind::file)
            record_->add_mode((*status)->mode);
    }

    bool is_runs_folder(const std::string& folder) const {
        return any_of(settings_.workspaces,
                      [&](const auto& workspace) { return workspace->folder() == folder; });
    }

    ScanTarget target_at(const std::string& folder) const {
        return {to_path(folder), settings_.session_file()};
    }

    fs::path cache_of(const BaseFolder& base) const { return journal_.cache() / Blake2b::hash(base.path); }

    void cache_listing() {
        const fs::path saved = journal_.scans() / scan_.name;
        const std::optional<EntryStatus> status = entry_status(saved);
        rename_file(saved, cache_of(scan_.base));
        if (status) cached_ = {*status, std::move(scan_.before)};
    }

    // The copy in memory holds only while its file is there, as that is what keeps its versions from pruning.
    Listing take_cached_listing(const BaseFolder& base) {
        CachedListing own = std::exchange(cached_, {});
        const std::optional<EntryStatus> status = entry_status(cache_of(base));
        if (!status) return {};
        const bool is_own_file = status->id == own.file.id && status->modified == own.file.modified;
        if (is_own_file) return std::move(own.listing);
        return load_listing(cache_of(base)).value_or(Listing());
    }

    // Adds what the disk tells beyond the bytes: the mode, the folders that the write will make, and the
    // other names of the file, which will change with it.
    std::vector<Change> as_on_this_machine(Change change, const fs::path& path,
                                           const CancelToken& cancel) const {
        std::vector<Change> changes;
        const std::optional<EntryStatus> status = entry_status(path);
        if (!status) {
            fs::path folder = path.parent_path();
            for (std::string name = parent_name(change.name); !name.empty() && is_missing(folder);
                 name = parent_name(name)) {
                changes.insert(changes.begin(), {change.base, name, {}, {FileState::Kind::folder}});
                folder = folder.parent_path();
            }
        } else if (status->kind == EntryStatus::Kind::file && change.before.is_file()) {
            const FileState on_disk = state_from_status(*status, path);
            for (FileState* state : {&change.before, &change.after}) {
                state->mode = on_disk.mode;
                state->inode = on_disk.inode;
            }
            if (status->has_hard_links) changes = same_change_of_other_names(change, cancel);
        }
        changes.push_back(std::move(change));
        return changes;
    }

    std::vector<Change> same_change_of_other_names(const Change& change, const CancelToken& cancel) const {
        const ScanTarget target = target_at(change.base.path);
        const Listing nothing_earlier;
        std::vector<Change> changes;
        const std::optional<Listing> listing = Walk(journal_, target, nothing_earlier, {}, cancel).list();
        for (const auto& [name, entry] : listing ? *listing : nothing_earlier) {
            if (entry.state.inode == change.before.inode && name != change.name)
                changes.emplace_back(change).name = name;
        }
        return changes;
    }

    RecorderSettings settings_;
    Journal journal_;
    std::optional<RecordWriter> record_;
    std::set<std::string> too_large_;  // folders that are not scanned again
    fs::path new_file_;                // if the write that is going on makes one on this machine
    std::int64_t began_ = 0;           // by the clock that dates files, which lags behind the system's
    int scans_ = 0;
    struct {
        BaseFolder base;
        std::string name;  // of the listing in the journal
        Listing before;
    } scan_;
    CachedListing cached_;
};

}  // namespace mini_agent::detail
