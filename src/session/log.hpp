// What a Session is to the rest of the library: a tree, and the store that each change goes to first.
#pragma once

#include <mutex>

#include "core/access.hpp"
#include "core/event.hpp"
#include "session/rescue.hpp"
#include "session/waiting.hpp"

namespace mini_agent::detail {

// One thread at a time changes it, and that thread may use every member. Other threads use only append(),
// for a custom entry, and what they can reach under the lock. A change that fails has changed nothing.
class Log {
public:
    // These load the entries. Every later one goes to the same place, unless the file is only read.
    void open(std::unique_ptr<SessionStore> store) {
        tree = load_session(*store, "The store", warnings);
        store_ = std::move(store);
        read_from(store_);
    }

    void open(const fs::path& where, FileStore::Use use) {
        auto file = std::make_unique<FileStore>(where, use);
        tree = load_session(*file, to_text(where), warnings);
        if (file->warning()) warnings.push_back(*file->warning());
        if (use == FileStore::Use::read) return read_from(tree.is_in_memory() ? nullptr : std::move(file));
        path = where;
        absolute_path_ = absolute_path(where);
        read_from(store_ = file_ = std::move(file));
    }

    // Puts the entries below the leaf or `below`, and moves the leaf to the last, whose id it returns.
    std::string append(std::vector<SessionEntry> entries, std::optional<Tree::Position> below = {}) {
        const auto held = lock();
        const std::lock_guard store_lock(store_mutex_);
        keep_file_whole();
        const bool takes_cost = entries[0].type != "custom";
        if (takes_cost) add_cost(entries[0]);
        Strings lines;
        std::optional<std::string> parent_id;
        Tree::Position last = below.value_or(tree.leaf());
        if (last != 0) parent_id = tree.id(last);
        for (SessionEntry& entry : entries) {
            while (entry.id.empty() || tree.find(entry.id) != 0) entry.id = random_id();
            entry.parent_id = std::exchange(parent_id, entry.id);
            if (entry.timestamp == 0) entry.timestamp = seconds_since_epoch();
            if (entry.type == "user" && project_note == entry.message.text())
                entry.data["project_note"] = true;
            if (store_) lines.push_back(encode_entry(entry));
        }
        if (store_) value_or_fail(store_->append(lines));
        unsynced_ = true;
        if (takes_cost) spent = {};
        for (std::size_t i = 0; i < entries.size(); ++i)
            tree.move_leaf(last = tree.add(std::move(entries[i]), last, store_ ? lines[i].size() : 0));
        return *parent_id;
    }

    // Returns when all that was appended would outlive a power cut. Readers need not wait for the disk.
    void sync() {
        if (all_tokens(spent) > 0) append({meta_entry("usage")});
        const std::lock_guard store_lock(store_mutex_);
        if (unsynced_ && store_) value_or_fail(store_->sync());
        unsynced_ = false;
    }

    // If the file is inside this folder, it is saved there from now on, wherever the folder is moved to.
    void move_with(const fs::path& folder) {
        const auto held = lock();
        const std::optional<fs::path> parent = real_path(absolute_path_.parent_path());
        const fs::path inside = parent ? parent->lexically_relative(folder) : "";
        if (!inside.empty() && *inside.begin() != "..") project_ = {folder, inside, open_folder(folder)};
    }

    // The warnings that no call has returned yet.
    Strings take_warnings() {
        const auto held = lock();
        const auto taken = static_cast<std::ptrdiff_t>(std::exchange(warnings_taken_, warnings.size()));
        return {warnings.begin() + taken, warnings.end()};
    }

    void for_each(const std::function<void(const SessionEntry&)>& take) {
        const auto held = lock();
        for (Tree::Position at = 1; at <= tree.size(); ++at) take(*tree.at_or_lost(at));
    }

    // Absolute, or empty if there is no file.
    fs::path file_path() {
        const auto held = lock();
        return absolute_path_;
    }

    Tree::Position leaf() {
        const auto held = lock();
        return tree.leaf();
    }

    Wait wait() {
        const auto held = lock();
        return wait_in(tree);
    }

    // It guards these four.
    std::unique_lock<std::mutex> lock() { return std::unique_lock<std::mutex>(mutex_); }
    Tree tree;
    fs::path path;  // empty unless there is a file
    Strings warnings;
    std::optional<std::string> project_note;  // the newest from project_context_update()

    Usage spent;  // what has been billed since the last entry, and is saved with the next

    // Results that the store has failed to take, and the id of the message that they follow.
    std::vector<SessionEntry> unsaved;
    std::string unsaved_after;

    // What one run leaves to the next. None of it is saved.
    struct Notes {
        std::string model;          // the one that the next two are about
        std::int64_t tried_at = 0;  // a compaction of this many tokens has failed
        bool warned_of_cut = false;
        bool warned_of_size = false;  // of the working folder
    } notes;

private:
    void read_from(const std::shared_ptr<SessionStore>& store) {
        tree.fetch = nullptr;
        if (!store || !store->can_seek()) return;
        tree.fetch = [this, store](std::uint64_t line) {
            const std::lock_guard store_lock(store_mutex_);
            return value_or_fail(store->line(line));
        };
    }

    void add_cost(SessionEntry& entry) const {
        const Usage& own = entry.message.usage;
        const Usage other{spent.input - own.input, spent.output - own.output,
                          spent.cache_read - own.cache_read, spent.cache_write - own.cache_write};
        if (all_tokens(other) > 0) entry.data["spent"] = usage_to_json(other);
    }

    void keep_file_whole() {
        if (path.empty() || file_->is_intact(absolute_path_)) return;
        // A file that has moved with the project is followed, as saving it again would make the old folder.
        if (project_.handle && is_missing(project_.name) && file_id(path_of(project_.handle))) {
            project_.name = path_of(project_.handle);
            path = absolute_path_ = (project_.name / project_.inside / path.filename()).lexically_normal();
            if (file_->is_intact(absolute_path_)) return;
        }
        if (!tree.facts().folder.empty() && is_missing(to_path(tree.facts().folder)) &&
            file_->is_intact(file_->place())) {
            path = absolute_path_ = file_->place();
            return;
        }
        file_->unlock();  // the file may still be there; old entries are read from it even if it is not
        Rescued rescued = rescue_session(absolute_path_, tree, owner_.is_other_process());
        FileStore saved(rescued.path, FileStore::Use::read);
        tree.take_lines_of(entries_in(saved));
        owner_.take_over();
        if (rescued.path != absolute_path_) path = absolute_path_ = rescued.path;
        if (rescued.warning) warnings.push_back(*rescued.warning);
        read_from(store_ = file_ = std::move(rescued.store));
    }

    std::mutex mutex_;
    std::recursive_mutex store_mutex_;  // taken second
    std::shared_ptr<SessionStore> store_;
    std::shared_ptr<FileStore> file_;  // the store, if it is a file
    Owner owner_;
    fs::path absolute_path_;  // the host may change its working directory
    struct {
        fs::path name, inside;
        Handle handle;
    } project_;
    std::size_t warnings_taken_ = 0;
    bool unsynced_ = false;
};

Log& log_of(const Session& session);

}  // namespace mini_agent::detail
