// The source of the model's replies.
#pragma once

#include "core/event.hpp"
#include "os/cancel.hpp"

namespace mini_agent {

// A view of what to send. It is valid only during the call that it is passed to.
struct Request {
    std::string_view model;
    std::string_view system_prompt;
    const std::vector<Message>& messages;
    const std::vector<ToolSchema>& tools;
    // The most tokens that the context has room for in the reply, or 0 if that is unknown. If your own limit
    // is lower, use yours.
    int max_tokens = 0;
    // False if the host has turned views off. Then nothing is gained by finding out whether an error lies in
    // the history.
    bool views = true;
    // True while recovery tries one request after another. Do not retry this one.
    bool is_trial = false;
};

// Derive from this to reach a model in another way. Only complete() must be overridden. The functions that
// take a Request block until they have a whole assistant message with a stop reason, or an error. They must
// return soon after `cancel` is cancelled. Agents that share a provider call it from several threads at once.
//
// A provider gets the history as it is stored, or a view of it, which may break the API's rules, and does its
// own retrying. After the errors context_overflow, stale_thinking, bad_image and history_refused, the loop
// changes the request and asks again. Any other error ends the run, unless it has refused_max_tokens.
class Provider {
public:
    virtual ~Provider();

    // Gives the model's next reply.
    virtual Result<Message> complete(const Request& request, const CancelToken& cancel) = 0;

    // Does the same, and sends events on the calling thread as the reply comes. `on_event` may be empty. The
    // default calls complete(), and makes TextDelta and ToolCallPending events from its reply.
    virtual Result<Message> stream(const Request& request, const EventSink& on_event,
                                   const CancelToken& cancel);

    // Answers the request for a summary, which has no tools. Only its Retry and Warning events reach the
    // host. The default calls stream().
    virtual Result<Message> summarize(const Request& request, const EventSink& on_event,
                                      const CancelToken& cancel);

    // Override this if you obey Request::max_tokens, and return the most tokens that you ask for in one
    // reply. Recovery can then try a lower limit. The default, 0, says that you do not obey it.
    virtual int requested_max_tokens() const;

    // Return true to have a summary asked for through stream(), as the usual request with one more message,
    // so that it reads the prompt cache. summarize() is then the fallback.
    virtual bool summarizes_in_place() const { return false; }
};

}  // namespace mini_agent
