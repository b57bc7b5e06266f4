// Standard output, written by a thread of its own, so that an editor that has stopped reading holds up no
// abort.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "../text/text.hpp"

namespace acp {

// It must last until the process ends.
class Output {
public:
    // It cancels `stop` if the output breaks.
    explicit Output(const ma::CancelToken& stop) {
        std::thread([this, stop] {
            for (std::unique_lock<std::mutex> lock(mutex_);;) {
                changed_.wait(lock, [&] { return !waiting_.empty(); });
                const std::string bytes = std::exchange(waiting_, {});
                lock.unlock();
                if (!write_all(1, bytes)) stop.cancel();
                lock.lock();
                unwritten_ -= bytes.size();
                changed_.notify_all();
            }
        }).detach();
    }

    // Waits while the editor is more than 1 MiB behind, until hurry() is called.
    void write(const std::string& line) {
        std::unique_lock<std::mutex> lock(mutex_);
        changed_.wait(lock, [&] { return hurries_ || unwritten_ <= 1U << 20; });
        waiting_ += line;
        unwritten_ += line.size();
        changed_.notify_all();
    }

    void hurry() {
        const std::lock_guard<std::mutex> lock(mutex_);
        hurries_ = true;
        changed_.notify_all();
    }

    // Gives the editor two seconds to take the rest.
    void finish() {
        std::unique_lock<std::mutex> lock(mutex_);
        changed_.wait_for(lock, std::chrono::seconds(2), [&] { return unwritten_ == 0; });
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::string waiting_;
    std::size_t unwritten_ = 0;
    bool hurries_ = false;
};

}  // namespace acp
