// What a Session is to the rest of the library: a tree, and the store that each change goes to first.
#pragma once

#include <mutex>

#include "session/file_store.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

// One thread at a time changes it, and that thread may use every member. Other threads use only
// append_custom(), path(), warnings() and read(). A change that fails has changed nothing.
class History {
public:
    // These load the entries. Every later one goes to the same place, unless the file is only read.
    void open(std::unique_ptr<SessionStore> store);
    void open(const fs::path& path, FileStore::Use use);

    // The context. It is valid until the next change.
    const std::vector<Message>& messages() const { return tree_.context(); }
    const std::optional<std::string>& project_context() const { return tree_.project_context(); }

    // Returns the id of the message's last entry.
    std::string append(Message message);
    std::string append_custom(Json data);
    void replace_messages(std::vector<Message> messages);
    void replace_with_summary(std::size_t count, const std::string& summary);
    void drop_thinking();
    void set_project_context(const std::string& text);
    void branch(const std::string& id);
    // Returns when all that was appended would outlive a power cut.
    void sync();

    // The warnings that no call has returned yet.
    std::vector<std::string> take_warnings();
    std::vector<std::string> warnings() const;
    // Empty unless there is a file.
    fs::path path() const;

    // Calls `reader` with the tree, which cannot change meanwhile.
    template <class F>
    auto read(F reader) const {
        const std::lock_guard<std::mutex> lock(mutex_);
        return reader(tree_);
    }

private:
    std::string append_entries(std::vector<SessionEntry> entries);
    void load(SessionStore& store, std::string name);
    void keep_file_whole();

    std::mutex store_mutex_;  // taken first, and held to use the store
    mutable std::mutex mutex_;
    Tree tree_;
    std::unique_ptr<SessionStore> store_;
    FileStore* file_ = nullptr;  // the store, if it is a file
    Owner owner_;
    fs::path path_;
    fs::path absolute_path_;  // the host may change its working directory
    std::vector<std::string> warnings_;
    std::size_t warnings_taken_ = 0;
    bool unsynced_ = false;
};

History& history_of(const Session& session);

}  // namespace mini_agent::detail
