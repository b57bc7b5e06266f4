// A bounded pool of threads that runs the jobs of one key in order, and those of different keys side by side.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

class KeyedPool {
public:
    using Job = std::function<void()>;  // must not throw

    KeyedPool(std::size_t threads, std::size_t capacity) : capacity_(capacity) {
        while (threads_.size() < threads) threads_.emplace_back([this] { work(); });
    }

    // Finishes all jobs, also those that they add meanwhile.
    ~KeyedPool() {
        {
            const std::lock_guard<std::mutex> lock(mutex_);
            closing_ = true;
        }
        changed_.notify_all();
        for (std::thread& thread : threads_) thread.join();
    }

    // Call this before add() from outside the pool. A job must not: it would wait for itself.
    void wait_for_room() {
        std::unique_lock<std::mutex> lock(mutex_);
        room_.wait(lock, [&] { return unfinished_ < capacity_; });
    }

    void add(const std::string& key, Job job) {
        const std::lock_guard<std::mutex> lock(mutex_);
        const auto [queue, was_idle] = queues_.try_emplace(key);
        queue->second.push_back(std::move(job));
        ++unfinished_;
        if (was_idle) ready_.push_back(queue);
        changed_.notify_one();
    }

private:
    using Queues = std::map<std::string, std::deque<Job>>;

    void work() {
        std::unique_lock<std::mutex> lock(mutex_);
        while (true) {
            changed_.wait(lock, [&] { return !ready_.empty() || (closing_ && unfinished_ == 0); });
            if (ready_.empty()) return changed_.notify_all();
            const Queues::iterator queue = ready_.front();
            ready_.pop_front();
            Job job = std::move(queue->second.front());
            queue->second.pop_front();
            lock.unlock();
            std::exchange(job, nullptr)();
            lock.lock();
            // To the back of the line, so that a busy key cannot starve the others.
            queue->second.empty() ? void(queues_.erase(queue)) : ready_.push_back(queue);
            --unfinished_;
            room_.notify_one();
        }
    }

    const std::size_t capacity_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::condition_variable room_;
    Queues queues_;                       // of the keys that have a job waiting or running
    std::deque<Queues::iterator> ready_;  // those with none running
    std::size_t unfinished_ = 0;
    bool closing_ = false;
    std::vector<std::thread> threads_;
};
