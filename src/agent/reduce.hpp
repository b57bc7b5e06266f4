// The changes that recovery tries on a copy of the messages. Each leaves the blocks that it does not change
// shared with the original. No I/O.
#pragma once

#include <functional>

#include "core/message.hpp"

namespace mini_agent::detail {

using Messages = std::vector<Message>;

// Where the prompts at the end begin, which the model has not answered; the size if there are none.
std::size_t first_unanswered(const Messages& messages);

// Makes the last `count` prompts one, which is then spared as a whole. The request stays the same.
void join_newest_prompts(Messages& messages, std::size_t count);

// Puts an excerpt of `budget` bytes, or for 0 a note, in the place of the unanswered prompts before the
// newest.
void shorten_unanswered(Messages& messages, std::size_t budget);

// Puts a note in the place of each attachment that `goes` picks by its message's position and its own.
void drop_attachments(Messages& messages,
                      const std::function<bool(std::size_t message, std::size_t block)>& goes);
void drop_images(Messages& messages);

// How many replies have calls and no thinking. Some servers refuse those.
std::size_t count_bare_calls(const Messages& messages);
// Turns the calls of those replies, and their results, into text.
void calls_to_text(Messages& messages);

// Replaces the first `count` messages, and outdates the rest.
void put_summary(Messages& messages, std::size_t count, const std::string& summary);

// Cuts the largest blocks to about `budget` bytes in all, if it can. It spares the newest prompt.
void shorten_largest(Messages& messages, std::size_t budget);

// Puts a note in the place of the results that the model has not seen.
void drop_newest_results(Messages& messages);

// Leaves `summary`, unless that is empty, and the newest prompt.
void start_afresh(Messages& messages, std::string summary);

}  // namespace mini_agent::detail
