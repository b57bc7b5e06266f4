// Getting a reply although the server refuses the history.
#pragma once

#include "agent/conversation.hpp"

namespace mini_agent::detail {

// Asks the model for its next reply. If the server refuses the history, changes that and asks again.
Message ask(Conversation& conversation);

}  // namespace mini_agent::detail
