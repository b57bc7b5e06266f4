// CancelToken, the wait that it wakes, and the timer that cancels it.
#include <unistd.h>
#ifdef __linux__
#include <sys/eventfd.h>
#endif

#include <algorithm>
#include <atomic>
#include <mutex>

#include "core/access.hpp"
#include "os/posix/poll.hpp"
#include "os/posix/signals.hpp"
#include "os/timer.hpp"

namespace mini_agent {

struct CancelToken::State {
    // A descriptor that becomes readable on cancel(), or -1. Made only for a token that is waited on.
    int wake_fd() {
        const std::lock_guard<std::mutex> lock(mutex);
        if (reader && maker == ::getpid()) return reader.get();
        notify_fd = -1;
        maker = ::getpid();
#ifdef __linux__
        reader = detail::Handle(::eventfd(0, EFD_CLOEXEC));
        notify_fd = reader.get();
#else
        detail::Pipe pipe;
        reader = std::move(pipe.read);
        writer = std::move(pipe.write);
        notify_fd = writer.get();
#endif
        return reader.get();
    }

    void notify() const noexcept {
        const int saved = errno;
        const std::uint64_t one = 1;
        const int fd = notify_fd;
        if (fd >= 0 && maker == ::getpid() && ::write(fd, &one, sizeof one) < 0) errno = saved;
    }

    std::atomic<bool> cancelled{false};
    std::atomic<const char*> reason{nullptr};
    std::atomic<int> notify_fd{-1};
    std::atomic<int> maker{0};  // of the descriptor, which a forked child would share with its parent
    std::shared_ptr<State> parent;
    std::mutex mutex;
    detail::Handle reader;
    detail::Handle writer;
};

CancelToken::CancelToken() : state_(std::make_shared<State>()) {}

void CancelToken::cancel() const noexcept {
    if (!state_->cancelled.exchange(true)) state_->notify();
}

bool CancelToken::cancelled() const noexcept {
    for (const State* state = state_.get(); state; state = state->parent.get()) {
        if (state->cancelled) return true;
    }
    return false;
}

bool CancelToken::wait_for(std::chrono::milliseconds time) const {
    std::vector<pollfd> none;
    if (time.count() > 0) detail::wait_ready(none, detail::deadline_after(time), *this);
    return cancelled();
}

Result<std::vector<int>> CancelToken::wait_handles() const {
    std::vector<int> handles;
    for (State* state = state_.get(); state; state = state->parent.get()) {
        handles.push_back(state->wake_fd());
        if (handles.back() < 0)
            return Error{ErrorKind::other, "Cannot wait for a token: " + detail::errno_text(errno)};
        // A cancel() before the descriptor was made has not written to it.
        if (state->cancelled) state->notify();
    }
    return handles;
}

CancelToken CancelToken::child() const {
    CancelToken token;
    token.state_->parent = state_;
    return token;
}

namespace detail {

const char* cancel_reason(const CancelToken& cancel) {
    for (const auto* state = &Access::state(cancel); state; state = state->parent.get()) {
        if (const char* reason = state->reason) return reason;
    }
    return "Aborted by user";
}

CancelTimer::CancelTimer(const CancelToken& token, std::chrono::milliseconds time, const char* reason)
    : stop_(token.child()) {
    const BlockedSignals blocked;
    thread_ = std::thread([stop = stop_, token, time, reason] {
        if (stop.wait_for(time)) return;
        Access::state(token).reason = reason;
        token.cancel();
    });
}

CancelTimer::~CancelTimer() {
    stop_.cancel();
    thread_.join();
}

bool wait_ready(std::vector<pollfd>& fds, Clock::time_point deadline, const CancelToken& cancel) {
    const std::size_t count = fds.size();
    std::chrono::milliseconds longest = std::chrono::hours(24);
    for (auto* state = &Access::state(cancel); state; state = state->parent.get()) {
        fds.push_back({state->wake_fd(), POLLIN, 0});
        // Out of descriptors: look at the flag from time to time.
        if (fds.back().fd < 0) longest = std::chrono::milliseconds(20);
    }
    int ready = 0;
    // The flag is read after the descriptors exist, so no cancel() can fall between the two.
    while (ready <= 0 && !cancel.cancelled()) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
        if (left.count() <= 0) break;
        ready = ::poll(fds.data(), fds.size(), static_cast<int>(std::min(left, longest).count()));
    }
    fds.resize(count);
    return ready > 0 && !cancel.cancelled();
}

}  // namespace detail
}  // namespace mini_agent
