// Finding out whether a failure lies in the history. Servers word that in too many ways to tell by reading.
#pragma once

#include "anthropic/errors.hpp"
#include "anthropic/repair.hpp"

namespace mini_agent::detail {

// Checks what the server complains of against what it was sent, and notes the blocks that it points at.
void relate_to_request(ApiFailure& failure, const Request& request, const std::vector<Part>& parts,
                       const Json& max_tokens);

// How to go on after a request has failed and its retries are used up. Neither function retries.
struct Diagnosis {
    std::function<Message()> resend;
    std::function<Message(const Request&)> probe;
    EventSink on_event;
    int paid_failures;
};

// Returns the reply if the same request passes now. Otherwise it fails, with an error that is_refusal() only
// if the server names a cause, or takes a fresh conversation.
Message diagnose(const Failure& first, const Request& request, bool is_summary, const Diagnosis& how);

}  // namespace mini_agent::detail
