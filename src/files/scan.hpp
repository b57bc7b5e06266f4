// Finding out what is in a working folder, before a call that may change anything and after it.
//
// A scan has two passes. The walk looks at each entry's status, and stops at the bounds before anything is
// copied. Then those files are read whose stamps differ from those in an earlier listing. It follows no link,
// and writes nothing in the folder.
#pragma once

#include "core/event.hpp"
#include "core/shared.hpp"
#include "files/fingerprint.hpp"
#include "files/ignored.hpp"
#include "files/listing.hpp"

namespace mini_agent::detail {

struct ScanTarget {
    fs::path folder;
    fs::path session_file;  // empty if the session has none
};

// What a scan takes over from the earlier listing about which folders are watched. About any other folder it
// asks git.
struct FolderRules {
    // So a command that adds src/ to .gitignore cannot hide what happens there next.
    bool watched_stay_watched = false;
    // So one that removes .gitignore does not make all of data/ look new.
    bool left_out_stay_left_out = false;
    // For a call that has taken the folder past the bounds: what is new is only noticed.
    bool leaves_out_all_new = false;
};

class Walk {
public:
    Walk(const Journal& journal, const ScanTarget& target, const Listing& earlier, FolderRules rules,
         const CancelToken& cancel)
        : options_(journal.options),
          target_(target),
          earlier_(earlier),
          rules_(rules),
          cancel_(cancel),
          journal_id_(file_id(journal.folder)) {
        if (options_.folder.empty()) own_state_id_ = file_id(journal.folder.parent_path());
        if (!target.session_file.empty()) {
            session_id_ = file_id(target.session_file);
            session_folder_id_ = file_id(target.session_file.parent_path());
        }
        if (!rules.left_out_stay_left_out) return;
        for (const auto& [name, entry] : earlier) {
            if (entry.is_left_out()) left_out_stamps_.insert(entry.stamp);
        }
    }

    // Files that have to be read still lack their hashes. Nothing if the folder is past the bounds.
    std::optional<Listing> list() {
        if (is_missing(target_.folder)) return Listing();
        pending_.push_back({"", new_shared<Repository>(), false});
        while (!pending_.empty()) {
            const Folder folder = std::move(pending_.back());
            pending_.pop_back();
            if (!visit(folder)) return std::nullopt;
        }
        return std::move(listing_);
    }

private:
    struct Repository {
        std::string name;  // of its top, or "" for the one that holds the working folder
        std::optional<std::set<std::string>> ignored;  // once git has been asked
    };

    struct Folder {
        std::string name;
        std::shared_ptr<Repository> repository;
        bool holds_sessions;
    };

    fs::path path_of(const std::string& name) const {
        return name.empty() ? target_.folder : target_.folder / to_path(name);
    }

    bool is_within_bounds() const {
        const bool is_too_large = files_ > options_.max_project_files ||
                                  folders_ > options_.max_project_files || bytes_ > options_.max_project_size;
        return !is_too_large || rules_.leaves_out_all_new;
    }

    bool visit(Folder folder) {
        fail_if_cancelled(cancel_);
        // One folder alone may be past the bounds, and need not be read to its end then.
        const bool is_bounded = !rules_.leaves_out_all_new && options_.max_project_files < SIZE_MAX / 4;
        const std::size_t limit = is_bounded ? 2 * options_.max_project_files + 2 : SIZE_MAX;
        auto entries = guarded([&] { return read_folder(path_of(folder.name), limit); });
        if (!entries) {
            if (folder.name.empty()) throw Failure(entries.error());
            listing_[folder.name] = {uncopied(unreadable_mark)};
            return true;
        }
        if (entries->size() == limit) return false;

        const bool has_git = any_of(*entries, [](const FolderEntry& entry) { return entry.name == ".git"; });
        if (has_git) folder.repository = new_shared<Repository>(Repository{folder.name, std::nullopt});
        std::sort(entries->begin(), entries->end(),
                  [](const auto& a, const auto& b) { return a.name < b.name; });
        const auto waiting = static_cast<std::ptrdiff_t>(pending_.size());
        for (const FolderEntry& entry : *entries) {
            if (!is_session(folder, entry)) add(folder, child_name(folder.name, entry.name), entry);
        }
        // So they are visited in the order of the listing, which then lies in memory in that order too.
        std::reverse(pending_.begin() + waiting, pending_.end());
        return is_within_bounds();
    }

    // Sessions grow during calls, and no undo may cut them. The user's files beside them are watched.
    bool is_session(const Folder& folder, const FolderEntry& entry) const {
        return entry.status.id == session_id_ || (folder.holds_sessions && ends_with(entry.name, ".jsonl"));
    }

    void add(const Folder& parent, const std::string& name, const FolderEntry& entry) {
        const EntryStatus& status = entry.status;
        const bool is_folder = status.kind == EntryStatus::Kind::folder;
        // A folder keeps its inode and its time when it is moved. A new one may get the inode of an old one.
        const auto folder_stamp = [&] { return concat(id_text(status.id), "-", status.modified); };
        if (entry.name == ".git" || (is_folder && is_left_out(parent, name, status, folder_stamp()))) {
            listing_[name] = {uncopied(left_out_mark), folder_stamp()};
            return;
        }
        ++(is_folder ? folders_ : files_);
        if (is_folder) pending_.push_back({name, parent.repository, status.id == session_folder_id_});
        if (status.kind == EntryStatus::Kind::file) {
            // The files of a folder come in order, so the place of the next is known.
            next_place_ = std::next(listing_.emplace_hint(next_place_, name, file_entry(name, status)));
            return;
        }
        const Result<FileState> state = guarded([&] { return state_from_status(status, path_of(name)); });
        if (state) listing_[name] = {*state};  // else it was a link that has just gone
    }

    bool is_left_out(const Folder& parent, const std::string& name, const EntryStatus& status,
                     const std::string& stamp) {
        const bool is_ours = status.id == journal_id_ || status.id == own_state_id_;
        if (is_ours || left_out_stamps_.count(stamp) != 0) return true;
        const ListedEntry* earlier = find_entry(earlier_, name);
        if (earlier && !earlier->state.is_uncopied() && rules_.watched_stay_watched) return false;
        if (earlier && earlier->is_left_out() && rules_.left_out_stay_left_out) return true;
        if (rules_.leaves_out_all_new) return true;

        Repository& repository = *parent.repository;
        if (!repository.ignored) repository.ignored = ignored_folders(path_of(repository.name), cancel_);
        const std::size_t start = repository.name.empty() ? 0 : repository.name.size() + 1;
        return repository.ignored->count(name.substr(start)) != 0;
    }

    ListedEntry file_entry(const std::string& name, const EntryStatus& status) {
        const ListedEntry* earlier = find_earlier_file(name);
        const bool is_only_noticed =
            status.size > options_.max_file_size || (rules_.leaves_out_all_new && !earlier);
        if (is_only_noticed) return {uncopied_file(status)};
        bytes_ += status.size;

        ListedEntry entry{state_from_status(status, {}), stamp_of(status), status.size, status.id};
        const bool is_unchanged = earlier && earlier->state.is_file() && earlier->stamp == entry.stamp;
        if (is_unchanged) entry.state.content = earlier->state.content;
        // A file that is changed again within the same tick of its file system's clock keeps its stamp. The
        // longest tick is FAT's 2 s.
        const bool is_too_recent = static_cast<double>(status.changed) / 1e9 > began_ - 3;
        if (is_too_recent) entry.stamp.clear();
        return entry;
    }

    // Most often it is the one after the last, which saves a search.
    const ListedEntry* find_earlier_file(const std::string& name) {
        const bool is_next = next_earlier_ != earlier_.end() && next_earlier_->first == name;
        const auto found = is_next ? next_earlier_ : earlier_.find(name);
        if (found == earlier_.end()) return nullptr;
        next_earlier_ = std::next(found);
        return &found->second;
    }

    // It is short enough to need no allocation, which would be a tenth of a scan.
    static std::string stamp_of(const EntryStatus& status) {
        Fingerprint stamp;
        stamp.add_number(status.size);
        stamp.add_number(status.id.second);
        stamp.add_number(static_cast<std::uint64_t>(status.modified));
        stamp.add_number(static_cast<std::uint64_t>(status.changed));
        return stamp.short_text();
    }

    const JournalOptions& options_;
    const ScanTarget& target_;
    const Listing& earlier_;
    const FolderRules rules_;
    const CancelToken& cancel_;
    const double began_ = seconds_since_epoch();
    const std::optional<FileId> journal_id_;
    std::optional<FileId> own_state_id_;  // around the default journal, with the sessions of all projects
    std::optional<FileId> session_id_;
    std::optional<FileId> session_folder_id_;
    std::set<std::string> left_out_stamps_;

    std::vector<Folder> pending_;
    Listing listing_;
    Listing::iterator next_place_ = listing_.end();
    Listing::const_iterator next_earlier_ = earlier_.end();
    std::size_t files_ = 0;
    std::size_t folders_ = 0;
    std::uint64_t bytes_ = 0;
};

static bool lacks_hash(const ListedEntry& entry) {
    return entry.state.is_file() && entry.state.content.empty();
}

// Gives the files their hashes, and passes on the bytes of each that it reads.
static void read_files(Listing& listing, const fs::path& folder, std::uint64_t max_size,
                       const CancelToken& cancel,
                       const std::function<void(const std::string& name, std::string_view bytes)>& take) {
    for (auto next = listing.begin(); next != listing.end();) {
        const auto current = next++;
        const std::string& name = current->first;
        ListedEntry& entry = current->second;
        if (!lacks_hash(entry)) continue;
        fail_if_cancelled(cancel);
        const fs::path path = folder / to_path(name);
        const auto limit = static_cast<std::size_t>(std::min<std::uint64_t>(max_size, max_version_size));
        const Result<std::string> bytes = guarded([&] { return File(path).read(limit + 1); });
        if (bytes && bytes->size() <= limit) {
            entry.state.content = Blake2b::hash(*bytes);
            if (take) take(name, *bytes);
        } else if (is_missing(path)) {
            listing.erase(current);
        } else {
            entry = {uncopied(bytes ? "growing" : unreadable_mark)};
        }
    }
}

// Whether one of the listing's .gitignore files may have changed.
static bool has_new_ignore_rules(const Listing& listing, const fs::path& folder) {
    for (const auto& [name, entry] : listing) {
        if (!ends_with(name, ".gitignore")) continue;
        const std::optional<std::string> rules =
            entry.state.is_file() ? read_if_there(folder / to_path(name)) : "";
        if (!rules || Blake2b::hash(*rules) != entry.state.content) return true;
    }
    return false;
}

// Is told how many files and bytes a scan is about to read.
using ScanNotice = std::function<void(std::size_t files, std::uint64_t bytes)>;

// The listing before a call, with each version kept in the journal, whose lock the caller holds. `cached` has
// only such versions. Nothing if the folder is past the bounds.
inline std::optional<Listing> scan_before(Journal& journal, const ScanTarget& target, const Listing& cached,
                                          bool is_same_prompt, const ScanNotice& notice,
                                          const CancelToken& cancel) {
    const FolderRules rules{is_same_prompt, is_same_prompt && !has_new_ignore_rules(cached, target.folder)};
    std::optional<Listing> listing = Walk(journal, target, cached, rules, cancel).list();
    // What the prompt has filled and only then ignored, such as node_modules, may be what is too much.
    if (!listing && is_same_prompt) listing = Walk(journal, target, cached, {}, cancel).list();
    if (!listing) return std::nullopt;

    std::size_t files = 0;
    std::uint64_t bytes = 0;
    for (const auto& [name, entry] : *listing) {
        if (!lacks_hash(entry)) continue;
        ++files;
        bytes += entry.size;
    }
    notice(files, bytes);
    const auto keep = [&](const std::string& name, std::string_view content) {
        const std::string& hash = listing->at(name).state.content;
        const ListedEntry* earlier = find_entry(cached, name);
        const bool is_kept = earlier && earlier->state.is_file() && earlier->state.content == hash;
        if (!is_kept) journal.keep(hash, content);
    };
    read_files(*listing, target.folder, journal.options.max_file_size, cancel, keep);
    journal.sync();
    return listing;
}

// What has changed since the scan before a call. It copies nothing, so it also works on a full disk.
inline std::vector<Difference> scan_after(const Journal& journal, const ScanTarget& target,
                                          const Listing& before, const CancelToken& cancel) {
    std::optional<Listing> after = Walk(journal, target, before, {true, true, false}, cancel).list();
    if (!after) after = Walk(journal, target, before, {true, true, true}, cancel).list();
    read_files(*after, target.folder, journal.options.max_file_size, cancel, nullptr);
    return differences(before, *after);
}

}  // namespace mini_agent::detail
