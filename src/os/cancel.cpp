// CancelToken, and the timer that cancels it.
#include "core/shared.hpp"
#include "os/system.hpp"
#include "os/wait.hpp"

namespace mini_agent {

CancelToken::CancelToken() : state_(detail::new_shared<State>()) {}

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
    if (time.count() > 0) detail::sleep_until(detail::deadline_after(time), *this);
    return cancelled();
}

Result<std::vector<int>> CancelToken::wait_handles() const {
    std::vector<int> handles;
    for (State* state = state_.get(); state; state = state->parent.get()) {
        handles.push_back(state->wake_handle());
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

void cancel_because(const CancelToken& token, const char* reason) {
    if (!token.cancelled()) Access::state(token).reason = reason;
    token.cancel();
}

const char* cancel_reason(const CancelToken& cancel) {
    for (const auto* state = &Access::state(cancel); state; state = state->parent.get()) {
        if (const char* reason = state->reason) return reason;
    }
    return "Aborted by user";
}

CancelTimer::CancelTimer(const CancelToken& token, Millis time, const char* reason) : stop_(token.child()) {
    thread_ = start_thread([stop = stop_, token, time, reason] {
        if (!stop.wait_for(time)) cancel_because(token, reason);
    });
}

CancelTimer::~CancelTimer() {
    stop_.cancel();
    thread_.join();
}

}  // namespace detail
}  // namespace mini_agent
