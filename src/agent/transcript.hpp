// Messages as plain text.
#pragma once

#include "core/message.hpp"

namespace mini_agent::detail {

// The first `count` messages as text of about `budget` bytes at most. The longest pieces give way first, and
// the user's words last.
std::string transcript(const std::vector<Message>& messages, std::size_t count,
                       std::size_t budget = SIZE_MAX / 64);

}  // namespace mini_agent::detail
