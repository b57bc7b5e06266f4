// What requests leave for later ones, such as connections, bounded in number and age.
#pragma once

#include <algorithm>
#include <list>
#include <mutex>

#include "os/system.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

// It has no thread of its own, so what has grown too old goes at the next use. Safe from any thread.
template <class T>
class IdlePool {
public:
    IdlePool(std::size_t max_count, Millis max_age) : max_count_(max_count), max_age_(max_age) {}

    // The newest that was kept under `key`, or null.
    std::unique_ptr<T> take(const std::string& key) {
        const std::lock_guard lock(mutex_);
        prune();
        const auto found =
            std::find_if(idle_.begin(), idle_.end(), [&](const Idle& idle) { return idle.key == key; });
        if (found == idle_.end()) return nullptr;
        std::unique_ptr<T> value = std::move(found->value);
        idle_.erase(found);
        return value;
    }

    void keep(std::string key, std::unique_ptr<T> value) {
        const std::lock_guard lock(mutex_);
        idle_.push_front({std::move(key), std::move(value), Clock::now()});
        prune();
    }

private:
    struct Idle {
        std::string key;
        std::unique_ptr<T> value;
        Clock::time_point since;
    };

    void prune() {
        if (owner_.take_over()) idle_.clear();
        const auto age = [now = Clock::now()](const Idle& idle) {
            return std::chrono::floor<Millis>(now - idle.since);
        };
        while (idle_.size() > max_count_ || (!idle_.empty() && age(idle_.back()) >= max_age_))
            idle_.pop_back();
    }

    const std::size_t max_count_;
    const Millis max_age_;
    std::mutex mutex_;
    Owner owner_;
    std::list<Idle> idle_;  // the newest first
};

}  // namespace mini_agent::detail
