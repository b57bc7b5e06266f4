// Finding out whether a refusal lies in the history. Servers word that in too many ways to tell by reading.
#pragma once

#include "anthropic/errors.hpp"
#include "anthropic/repair.hpp"

namespace mini_agent::detail {

// Whether recovery has met this refusal before, so that neither retries nor a diagnosis are needed.
bool is_known_refusal(const Failure& failure, const Request& request);

// Fails with `refusal`, and gives that the kind history_refused if the server takes a fresh conversation but
// still not this one. Returns the reply if the server has changed its mind. `parts` are those that
// were sent. `probe` sends another request, and `resend` the same one, each without retries.
Message diagnose(ApiFailure refusal, const Request& request, const std::vector<Part>& parts,
                 const std::function<Message(const Request&)>& probe, const std::function<Message()>& resend,
                 const EventSink& on_event);

}  // namespace mini_agent::detail
