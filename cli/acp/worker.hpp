// A thread for slow work, so that the one which reads the editor's messages is always free for a cancel.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace acp {

// It does its jobs in order, and all of them before it is destroyed. They must not throw.
class Worker {
public:
    Worker() = default;
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker() {
        add(nullptr);
        thread_.join();
    }

    void add(std::function<void()> job) {
        const std::lock_guard<std::mutex> lock(mutex_);
        jobs_.push_back(std::move(job));
        added_.notify_one();
    }

    // It is ready when the jobs so far are done.
    std::shared_future<void> when_done() {
        const auto done = std::make_shared<std::promise<void>>();
        std::shared_future<void> future = done->get_future();
        add([done] { done->set_value(); });
        return future;
    }

private:
    std::function<void()> next_job() {
        std::unique_lock<std::mutex> lock(mutex_);
        added_.wait(lock, [&] { return !jobs_.empty(); });
        std::function<void()> job = std::move(jobs_.front());
        jobs_.pop_front();
        return job;
    }

    std::mutex mutex_;
    std::condition_variable added_;
    std::deque<std::function<void()>> jobs_;  // null ends the thread
    std::thread thread_{[this] {
        while (const std::function<void()> job = next_job()) job();
    }};
};

}  // namespace acp
