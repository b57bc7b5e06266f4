#pragma once

#include <functional>

#include "os/wait.hpp"

namespace mini_agent::detail {

// Calls `try_lock` until it returns true. The systems' own waits for a lock could not be aborted. A program
// that is not ours may hold the lock for good, so this fails with ErrorKind::busy after a while.
inline void wait_for_lock(const std::string& path, const CancelToken& cancel,
                          const std::function<bool()>& try_lock) {
    const Clock::time_point deadline = deadline_after(std::chrono::seconds(30));
    while (!try_lock()) {
        if (Clock::now() > deadline)
            fail(ErrorKind::busy, path, " has been locked by someone else for 30 seconds");
        cancel.wait_for(Millis(1));
        fail_if_cancelled(cancel);
    }
}

}  // namespace mini_agent::detail
