// Sending a request again after a failure that may pass.
#pragma once

#include "core/event.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

struct RetryPolicy {
    int max_retries;
    // It doubles with each retry, unless the server names a delay.
    std::chrono::milliseconds first_delay;
};

// Calls `attempt` until it succeeds, or fails in a way that is not transient or has no retry left. Each wait
// between attempts is announced by a Retry event.
Message with_retries(const std::function<Message()>& attempt, const RetryPolicy& policy,
                     const EventSink& on_event, const CancelToken& cancel);

// Recovery lowers max_tokens no further than this, as a reply could then hardly hold a call.
inline constexpr int least_max_tokens = 4000;
inline int halved(int max_tokens) { return std::max(max_tokens / 2, least_max_tokens); }

// Whether the loop may answer this error with a changed request.
bool is_refusal(const Error& error);
// Whether the server says that the context is too long. A limit on bytes is about this server alone.
bool is_named_overflow(const Error& error);
bool is_billed(const Error& error);
// The error as a run reports it.
Error for_the_host(Error error);

}  // namespace mini_agent::detail
