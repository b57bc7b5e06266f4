// The wait that a CancelToken wakes.
#include "os/wait.hpp"
#include "os/windows/system.hpp"

namespace mini_agent {

int CancelToken::State::wake_handle() {
    const std::lock_guard lock(mutex);
    if (!reader) reader = detail::make_event();
    return to_notify = reader.get();
}

void CancelToken::State::notify() const noexcept {
    if (const int event = to_notify; event != -1) ::SetEvent(detail::native(event));
}

namespace detail {

bool wait_signalled(std::vector<HANDLE> handles, Clock::time_point deadline, const CancelToken& cancel) {
    Millis longest = std::chrono::hours(24);
    for (auto* state = &Access::state(cancel); state; state = state->parent.get()) {
        const int event = handles.size() < MAXIMUM_WAIT_OBJECTS ? state->wake_handle() : -1;
        // Without an event, look at the flag from time to time.
        event == -1 ? void(longest = Millis(20)) : handles.push_back(native(event));
    }
    // The flag is read after the events exist, so no cancel() can fall between the two.
    while (!cancel.cancelled()) {
        const auto left = std::chrono::ceil<Millis>(deadline - Clock::now());
        if (left.count() <= 0) break;
        const DWORD outcome =
            ::WaitForMultipleObjects(static_cast<DWORD>(handles.size()), handles.data(), FALSE,
                                     static_cast<DWORD>(std::min(left, longest).count()));
        if (outcome == WAIT_FAILED) {
            ::Sleep(20);
        } else if (outcome != WAIT_TIMEOUT) {
            return !cancel.cancelled();
        }
    }
    return false;
}

void sleep_until(Clock::time_point deadline, const CancelToken& cancel) {
    wait_signalled({}, deadline, cancel);
}

}  // namespace detail
}  // namespace mini_agent
