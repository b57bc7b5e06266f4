// The two things that end a wait: a deadline and a CancelToken.
#pragma once

#include <chrono>

#include "core/failure.hpp"
#include "os/cancel.hpp"

namespace mini_agent::detail {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point never = Clock::time_point::max();

// The time after `timeout`, or never if that is 0 or less.
inline Clock::time_point deadline_after(std::chrono::milliseconds timeout) {
    constexpr std::chrono::hours century(100 * 365 * 24);  // more would overflow the clock
    return timeout.count() <= 0 || timeout > century ? never : Clock::now() + timeout;
}

inline void fail_if_cancelled(const CancelToken& cancel) {
    if (cancel.cancelled()) fail(ErrorKind::aborted, "Aborted by user");
}

}  // namespace mini_agent::detail
