// If the server would take a fresh conversation, an old one goes on too. A change that does not help is not
// kept. docs/recovery.md lists the changes and the bounds.
#pragma once

#include "agent/conversation.hpp"

namespace mini_agent::detail {

// The refusal that `reply` amounts to, if a change of the history or of max_tokens might end it.
std::optional<Error> refusal_in(const Result<Message>& reply, const Conversation& conversation,
                                const Request& request);

struct Recovered {
    Result<Message> reply;
    bool saved;  // if not, the history is as it was
};

// Tries changes on a copy of the history, from the least loss to the most, and saves the first that the
// server takes.
// Unless this `is_last` search of the turn, that reply may itself amount to a refusal.
Recovered recover(Conversation& conversation, Error refusal, bool is_last);

}  // namespace mini_agent::detail
