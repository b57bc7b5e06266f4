#include "session/history.hpp"

#include "core/access.hpp"
#include "core/blocks.hpp"
#include "core/event.hpp"
#include "core/failure.hpp"
#include "core/json.hpp"
#include "os/system.hpp"
#include "session/format.hpp"
#include "session/load.hpp"
#include "session/rescue.hpp"

namespace mini_agent::detail {

void History::load(SessionStore& store, std::string name) {
    LoadedSession loaded = load_session(store, std::move(name));
    tree_ = std::move(loaded.tree);
    warnings_ = std::move(loaded.warnings);
}

void History::open(std::unique_ptr<SessionStore> store) {
    load(*store, "The store");
    store_ = std::move(store);
}

void History::open(const fs::path& path, FileStore::Use use) {
    auto file = std::make_unique<FileStore>(path, use);
    load(*file, to_text(path));
    if (file->warning()) warnings_.push_back(*file->warning());
    if (use == FileStore::Use::read) return;
    path_ = path;
    absolute_path_ = absolute_path(path);
    file_ = file.get();
    store_ = std::move(file);
}

void History::keep_file_whole() {
    if (path_.empty() || (file_ && file_->is_intact(absolute_path_))) return;
    file_ = nullptr;
    store_.reset();  // its lock may be on the file that is still there
    Rescued rescued = rescue_session(absolute_path_, tree_, owner_.is_other_process());
    owner_.take_over();
    if (rescued.path != absolute_path_) path_ = absolute_path_ = rescued.path;
    if (rescued.warning) warnings_.push_back(*rescued.warning);
    file_ = rescued.store.get();
    store_ = std::move(rescued.store);
}

fs::path History::path() const {
    const std::lock_guard<std::mutex> lock(mutex_);
    return path_;
}

std::vector<std::string> History::take_warnings() {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto taken = static_cast<std::ptrdiff_t>(std::exchange(warnings_taken_, warnings_.size()));
    return {warnings_.begin() + taken, warnings_.end()};
}

std::vector<std::string> History::warnings() const {
    const std::lock_guard<std::mutex> lock(mutex_);
    return warnings_;
}

// Puts the entries below the leaf, and moves the leaf to the last.
std::string History::append_entries(std::vector<SessionEntry> entries) {
    const std::lock_guard<std::mutex> store_lock(store_mutex_);
    const std::lock_guard<std::mutex> lock(mutex_);
    keep_file_whole();
    std::vector<std::string> lines;
    std::optional<std::string> parent_id;
    if (tree_.leaf() != 0) parent_id = tree_.entries()[tree_.leaf() - 1].id;
    for (SessionEntry& entry : entries) {
        while (entry.id.empty() || tree_.find(entry.id) != 0) entry.id = random_id();
        entry.parent_id = std::exchange(parent_id, entry.id);
        if (entry.timestamp == 0) entry.timestamp = seconds_since_epoch();
        if (store_) lines.push_back(encode_entry(entry));
    }
    if (store_) {
        value_or_fail(store_->append(lines));
        unsynced_ = true;
    }
    for (SessionEntry& entry : entries) tree_.move_leaf(tree_.add(std::move(entry), tree_.leaf()));
    return tree_.entries().back().id;
}

std::string History::append(Message message) { return append_entries(entries_for(std::move(message))); }

std::string History::append_custom(Json data) {
    return append_entries({{"", std::nullopt, "custom", 0, {}, std::move(data)}});
}

static bool same_content(const Message& a, const Message& b) {
    const auto same = [](const Block& x, const Block& y) {
        if (Access::identity(x) == Access::identity(y)) return true;
        const auto* first = x.get_if<ToolResultBlock>();
        const auto* second = y.get_if<ToolResultBlock>();
        return block_to_json(x) == block_to_json(y) &&
               (!first || !second || first->details == second->details);
    };
    return a.role == b.role &&
           std::equal(a.content.begin(), a.content.end(), b.content.begin(), b.content.end(), same);
}

void History::replace_messages(std::vector<Message> messages) {
    std::unique_lock<std::mutex> lock(mutex_);
    const std::vector<Message>& old = tree_.context();
    const auto [dropped, added] =
        std::mismatch(old.begin(), old.end(), messages.begin(), messages.end(), same_content);
    std::vector<SessionEntry> entries;
    if (dropped != old.end())
        entries.push_back(meta_entry(rewind_meta(dropped == old.begin() ? nullptr : &*dropped)));
    const bool only_grows = entries.empty();
    lock.unlock();
    for (auto message = added; message != messages.end(); ++message) {
        if (!only_grows) outdate(*message);
        for (SessionEntry& entry : entries_for(std::move(*message))) entries.push_back(std::move(entry));
    }
    if (!entries.empty()) append_entries(std::move(entries));
}

void History::replace_with_summary(std::size_t count, const std::string& summary) {
    append_entries(
        {meta_entry(compaction_meta(summary, count < messages().size() ? &messages()[count] : nullptr))});
}

void History::drop_thinking() { append_entries({meta_entry(drop_thinking_meta())}); }

void History::set_project_context(const std::string& text) {
    append_entries({meta_entry(project_context_meta(text))});
}

void History::branch(const std::string& id) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const Tree::Position position = id.empty() ? 0 : tree_.find(id);
    if (position == 0 && !id.empty()) {
        fail(ErrorKind::invalid_argument, "The session has no entry with the id \"" + id + "\"");
    }
    tree_.move_leaf(position);
}

// Readers need not wait for the disk.
void History::sync() {
    const std::lock_guard<std::mutex> store_lock(store_mutex_);
    if (unsynced_ && store_) value_or_fail(store_->sync());
    unsynced_ = false;
}

}  // namespace mini_agent::detail
