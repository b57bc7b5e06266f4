// A session's store, as the log uses it: one call at a time, from any thread, with its lines counted.
#pragma once

#include <mutex>

#include "session/store.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

// Each function runs the host's code, and fails with its error.
class Storage : public std::enable_shared_from_this<Storage> {
public:
    // The store has been loaded, and has given that many lines.
    Storage(std::shared_ptr<SessionStore> store, std::uint64_t lines)
        : store_(std::move(store)), lines_(lines) {}

    // Saves all entries or none, and says where.
    std::vector<StoredLine> append(const std::vector<SessionEntry>& entries) {
        Strings lines;
        for (const SessionEntry& entry : entries) lines.push_back(encode_entry(entry));
        const std::lock_guard lock(mutex_);
        value_or_fail(store_->append(lines));
        is_synced_ = false;
        std::vector<StoredLine> places;
        for (const std::string& line : lines) places.push_back({lines_++, line.size()});
        return places;
    }

    void sync() {
        const std::lock_guard lock(mutex_);
        if (!is_synced_) value_or_fail(store_->sync());
        is_synced_ = true;
    }

    // It keeps this object alive. Null if the store cannot seek.
    LineReader line_reader() {
        if (!store_->can_seek()) return nullptr;
        return [self = shared_from_this()](std::uint64_t number) {
            const std::lock_guard lock(self->mutex_);
            return value_or_fail(self->store_->line(number));
        };
    }

private:
    std::mutex mutex_;
    const std::shared_ptr<SessionStore> store_;
    std::uint64_t lines_;
    bool is_synced_ = true;
};

}  // namespace mini_agent::detail
