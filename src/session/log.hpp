// What a Session is to the rest of the library: a tree, and the store that each change goes to first.
//
// There are two locks, so that no reader waits for the host's store.
// - A writer holds `write_mutex_` throughout. It may read the tree, and call the store, with only that.
// - `state_mutex_` is held just while the tree, the names or the warnings are read by others, or changed.
//   The host's code never runs under it.
#pragma once

#include "core/event.hpp"
#include "core/shared.hpp"
#include "session/file_place.hpp"
#include "session/rescue.hpp"
#include "session/storage.hpp"

namespace mini_agent::detail {

// A change that fails has changed nothing.
class Log {
public:
    // These load the entries, before any other thread has the log. Later entries go to the same place.
    void open(std::unique_ptr<SessionStore> store) {
        LoadedSession loaded = SessionLoader::load(*store, "The store");
        start_with(std::move(loaded), std::move(store));
        is_saved_ = true;
    }

    void open(const fs::path& path, FileStore::Use use) {
        const auto file = new_shared<FileStore>(path, use);
        start_with(SessionLoader::load(*file, to_text(path)), file);
        if (file->warning()) warnings_.push_back(*file->warning());
        if (use == FileStore::Use::read) {
            // A snapshot is never saved, and keeps the file open only to read old entries.
            storage_.reset();
            if (tree_.is_in_memory()) tree_.read_lines_with(nullptr);
            return;
        }
        is_saved_ = true;
        file_ = file;
        place_ = FilePlace(path);
        publish_names();
    }

    // ---- Writing

    // Puts the entries below the leaf, or below `parent`. The last becomes the leaf, and its id is returned.
    std::string append(std::vector<SessionEntry> entries, std::optional<Position> parent = {}) {
        MINI_AGENT_DETAIL_ASSERT(!entries.empty());
        const std::lock_guard writing(write_mutex_);
        keep_file_whole();
        const Tree::Route route = tree_.route_to(parent.value_or(tree_.leaf()));
        give_ids(entries, route.target);
        // The host's own entries may come from any thread, and the cost is that of the run's.
        const bool carries_cost = !is_custom_entry(entries.front()) && !is_a<PropertyEntry>(entries.front());
        if (carries_cost) write_cost_into(entries.front());
        std::vector<StoredLine> lines(entries.size());
        if (storage_) lines = storage_->append(entries);

        if (carries_cost) unsaved_cost_ = {};
        const std::lock_guard changing(state_mutex_);
        tree_.move_leaf(route);
        for (std::size_t i = 0; i < entries.size(); ++i) tree_.grow(std::move(entries[i]), lines[i]);
        return tree_.id(tree_.leaf());
    }

    // Returns when all that was appended, and all cost, would outlive a power cut.
    void sync() {
        if (all_tokens(unsaved_cost_) > 0) append({meta_entry(UsageEntry{})});
        const std::lock_guard writing(write_mutex_);
        if (storage_) storage_->sync();
    }

    void move_leaf(const std::string& id) {
        const std::lock_guard writing(write_mutex_);
        const Tree::Route route = tree_.route_to(tree_.require(id));
        const std::lock_guard changing(state_mutex_);
        tree_.move_leaf(route);
    }

    // What has been billed is saved with the next entry. Only the thread of a run calls this.
    void add_cost(const Usage& usage) { unsaved_cost_ += usage; }

    // See FilePlace::tie_to().
    void tie_file_to(const fs::path& working_folder) {
        const std::lock_guard writing(write_mutex_);
        if (file_) place_.tie_to(working_folder);
    }

    // ---- Reading, on the thread of a run. Other threads add only the host's entries, which change none of
    // it.

    const Branch& branch() const { return tree_.branch(); }
    const std::optional<std::string>& project_context() const { return tree_.project_context(); }

    // ---- Reading, on any thread

    // The tree does not change while this lives. Do not get() an entry meanwhile.
    class LockedTree {
    public:
        LockedTree(std::mutex& mutex, const Tree& tree) : lock_(mutex), tree_(tree) {}
        const Tree* operator->() const { return &tree_; }

    private:
        const std::lock_guard<std::mutex> lock_;
        const Tree& tree_;
    };
    LockedTree tree() const { return {state_mutex_, tree_}; }

    // These may have to ask the store. The first fails if that has lost the entry.
    SharedEntry entry(Position position) const { return handle(position).get(); }
    SharedEntry entry_or_lost(Position position) const { return handle(position).get_or_lost(); }

    // Whether it has a store.
    bool is_saved() const { return is_saved_; }

    // Both are empty if there is no file.
    struct FileNames {
        fs::path given;
        fs::path absolute;
    };
    FileNames file_names() const {
        const std::lock_guard lock(state_mutex_);
        return names_;
    }

    void warn(std::string warning) {
        const std::lock_guard lock(state_mutex_);
        warnings_.push_back(std::move(warning));
    }

    // All but the first `skipped`.
    Strings warnings(std::size_t skipped = 0) const {
        const std::lock_guard lock(state_mutex_);
        return {warnings_.begin() + static_cast<std::ptrdiff_t>(skipped), warnings_.end()};
    }

private:
    EntryHandle handle(Position position) const { return tree()->handle(position); }

    void start_with(LoadedSession loaded, std::shared_ptr<SessionStore> store) {
        storage_ = new_shared<Storage>(std::move(store), loaded.lines);
        tree_ = std::move(loaded.tree);
        tree_.read_lines_with(storage_->line_reader());
        warnings_ = std::move(loaded.warnings);
    }

    // Chains the entries together. Those of a fork keep their ids and times.
    void give_ids(std::vector<SessionEntry>& entries, Position parent) const {
        std::optional<std::string> parent_id = tree_.id_or_nothing(parent);
        for (SessionEntry& entry : entries) {
            while (entry.id.empty() || tree_.find(entry.id) != 0) entry.id = random_id();
            if (entry.timestamp == 0) entry.timestamp = seconds_since_epoch();
            entry.parent_id = parent_id;
            parent_id = entry.id;
        }
    }

    // The usage of a reply is in the cost, and is saved in the reply itself.
    void write_cost_into(SessionEntry& entry) const {
        const Usage& all = unsaved_cost_;
        const Usage& own = entry.message.usage;
        const Usage other{all.input - own.input, all.output - own.output, all.cache_read - own.cache_read,
                          all.cache_write - own.cache_write};
        write_into(entry, CommonNotes{other});
    }

    // A command may have moved, removed or overwritten the file since the last entry.
    void keep_file_whole() {
        if (!file_ || file_->is_intact(place_.absolute())) return;
        if (!place_.follow(*file_, branch().facts().folder)) rescue_file();
        publish_names();
    }

    void rescue_file() {
        file_->unlock();  // it stays open, as old entries are read from it
        Rescued rescued = rescue_session(place_.absolute(), tree_, owner_.is_other_process());
        FileStore reopened(rescued.path, FileStore::Use::read);
        const LoadedSession saved = SessionLoader::load(reopened, "");

        owner_.take_over();
        if (rescued.path != place_.absolute()) place_.move_to(rescued.path);
        if (rescued.warning) warn(*rescued.warning);
        file_ = std::move(rescued.store);
        storage_ = new_shared<Storage>(file_, saved.lines);
        const std::lock_guard changing(state_mutex_);
        tree_.take_line_numbers_of(saved.tree);
        tree_.read_lines_with(storage_->line_reader());
    }

    void publish_names() {
        const std::lock_guard changing(state_mutex_);
        names_ = {place_.given(), place_.absolute()};
    }

    std::mutex write_mutex_;            // for the next four
    std::shared_ptr<Storage> storage_;  // null for a session in memory
    std::shared_ptr<FileStore> file_;   // the store, if it is our file
    FilePlace place_;
    Owner owner_;  // the process that has opened the file

    mutable std::mutex state_mutex_;  // for the next three; taken second
    Tree tree_;
    FileNames names_;
    Strings warnings_;

    bool is_saved_ = false;
    Usage unsaved_cost_;
};

}  // namespace mini_agent::detail
