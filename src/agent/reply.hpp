// Getting the model's next reply. docs/recovery.md says what is tried if the server refuses the request.
#pragma once

#include "agent/conversation.hpp"

namespace mini_agent::detail {

// Fails unless it gets a reply that can join the history.
Message next_reply(Conversation& conversation);

}  // namespace mini_agent::detail
