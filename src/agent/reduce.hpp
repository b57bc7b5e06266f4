// The changes that recovery makes to messages. No I/O.
#pragma once

#include "core/message.hpp"

namespace mini_agent::detail {

// The last resort when no summary can help: cuts the largest blocks to a third, or drops those that cannot be
// cut. A prompt at the end is spared. False if that is most of the context, or nothing is large enough.
bool shorten_largest(std::vector<Message>& messages);

// Puts a note in the place of each image. False if there is none.
bool drop_images(std::vector<Message>& messages);

}  // namespace mini_agent::detail
