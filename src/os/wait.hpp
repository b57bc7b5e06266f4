// The two things that end a wait: a deadline and a CancelToken.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "core/access.hpp"
#include "core/failure.hpp"
#include "os/cancel.hpp"
#include "os/handle.hpp"

struct mini_agent::CancelToken::State {
    // A handle that becomes ready on cancel(), or -1. Made only for a token that is waited on.
    int wake_handle();
    void notify() const noexcept;

    std::atomic<bool> cancelled{false};
    std::atomic<const char*> reason{nullptr};
    std::atomic<int> to_notify{-1};
    std::atomic<int> maker{0};  // of the handle, which a forked child would share with its parent
    std::shared_ptr<State> parent;
    std::mutex mutex;
    detail::Handle reader;
    detail::Handle writer;
};

namespace mini_agent::detail {

using Millis = std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point never = Clock::time_point::max();

// The time after `timeout`, or never if that is 0 or less.
inline Clock::time_point deadline_after(Millis timeout) {
    constexpr std::chrono::hours century(100 * 365 * 24);  // more would overflow the clock
    return timeout.count() <= 0 || timeout > century ? never : Clock::now() + timeout;
}

void sleep_until(Clock::time_point deadline, const CancelToken& cancel);

// `reason` takes the place of "Aborted by user". It must be a literal.
void cancel_because(const CancelToken& token, const char* reason);
// What to say of work that this token has ended.
const char* cancel_reason(const CancelToken& cancel);

// `usage` is what the aborted work has cost.
inline void fail_if_cancelled(const CancelToken& cancel, const Usage& usage = {}) {
    if (!cancel.cancelled()) return;
    Error error{ErrorKind::aborted, cancel_reason(cancel)};
    error.usage = usage;
    throw Failure(std::move(error));
}

// Cancels a token when a time has passed, unless it is destroyed first. It has a thread, so that the token's
// wait_handles() wake too.
class CancelTimer {
public:
    CancelTimer(const CancelToken& token, Millis time, const char* reason);
    CancelTimer(const CancelTimer&) = delete;
    CancelTimer& operator=(const CancelTimer&) = delete;
    ~CancelTimer();

private:
    CancelToken stop_;
    std::thread thread_;
};

}  // namespace mini_agent::detail
