// Sending a request again after a failure that may pass.
#pragma once

#include <cmath>

#include "core/blocks.hpp"
#include "core/event.hpp"
#include "os/system.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

struct RetryPolicy {
    int max_retries;
    // It doubles with each retry, unless the server names a delay.
    Millis first_delay;
};

// Recovery lowers max_tokens no further than this, as a reply could then hardly hold a call.
inline constexpr int least_max_tokens = 4000;
inline int halved(int max_tokens) { return std::max(max_tokens / 2, least_max_tokens); }

// In seconds. The random part keeps many clients from coming back at the same moment.
static double back_off(std::chrono::duration<double> first, int retries) {
    const double jitter = 0.75 + std::stoi(random_id().substr(0, 2), nullptr, 16) / 1020.0;
    return std::clamp(std::ldexp(first.count(), retries), 0.0, 32.0) * jitter;
}

// Calls `attempt` until it succeeds, or fails in a way that is not transient or has no retry left. Each wait
// between attempts is announced by a Retry event.
inline Message with_retries(const std::function<Message()>& attempt, const RetryPolicy& policy,
                            const EventSink& on_event, const CancelToken& cancel) {
    for (int retries = 0;; ++retries) {
        fail_if_cancelled(cancel);
        try {
            return attempt();
        } catch (const Failure& failure) {
            fail_if_cancelled(cancel, failure.error.usage);
            if (!failure.transient || retries >= std::min(policy.max_retries, failure.max_retries)) throw;
            const double delay = failure.retry_after.value_or(back_off(policy.first_delay, retries));
            if (on_event) on_event(Retry{retries + 1, delay, failure.error});
            cancel.wait_for(Millis(std::lround(delay * 1000)));
        }
    }
}

// Whether the server has rejected the request for what is in it, so that a changed one may pass.
inline bool is_rejection(const Error& error) {
    return error.kind == ErrorKind::history_refused || error.kind == ErrorKind::context_overflow ||
           error.kind == ErrorKind::stale_thinking || error.kind == ErrorKind::bad_image;
}

inline bool is_billed(const Error& error) { return all_tokens(error.usage) > 0; }

inline const Usage& usage_of(const Result<Message>& reply) {
    return reply ? reply->usage : reply.error().usage;
}

// The error as a run reports it.
inline Error for_the_host(Error error) {
    if (error.kind == ErrorKind::history_refused) error.kind = ErrorKind::api;
    return error;
}

}  // namespace mini_agent::detail
