// Getting the model's next reply.
#pragma once

#include "agent/conversation.hpp"

namespace mini_agent::detail {

// Fails unless it gets a reply that can join the history. It may change the history to get one.
Message ask(Conversation& conversation);

}  // namespace mini_agent::detail
