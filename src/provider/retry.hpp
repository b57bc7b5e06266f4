// Sending a request again after a failure that may pass.
#pragma once

#include "core/event.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

struct RetryPolicy {
    // How many retries in all a request gets that has just failed so.
    std::function<int(const Failure&)> max_retries;
    // It doubles with each retry, unless the server names a delay.
    std::chrono::milliseconds first_delay;
};

// Calls `attempt` until it succeeds, or fails in a way that is not transient or has no retry left. Each wait
// between attempts is announced by a Retry event.
Message with_retries(const std::function<Message()>& attempt, const RetryPolicy& policy,
                     const EventSink& on_event, const CancelToken& cancel);

}  // namespace mini_agent::detail
