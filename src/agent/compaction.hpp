// Replacing older messages with the model's summary of them.
#pragma once

#include "agent/conversation.hpp"

namespace mini_agent::detail {

// How many messages to summarise, or 0. The last `keep` stay; fewer if they come to more than `room` tokens,
// or if a cut is `needed` and they are all there is. A call is never parted from its result, and what the
// model has not seen always stays.
std::size_t choose_cut(const std::vector<Message>& messages, std::size_t keep, std::int64_t room,
                       bool needed);

// The number of tokens above which the context is compacted.
std::int64_t compaction_threshold(const CompactionOptions& wanted, const ServerLimits& limits);
std::int64_t compaction_threshold(const Conversation& conversation);

// Whether the reply was cut off because the history had left it too little of the window.
bool fills_window(const Message& reply, const Conversation& conversation, const Request& request);

// The model's summary of the first `count` messages. It adds its cost to `usage`, also when it fails.
std::string summarize(Conversation& conversation, const std::vector<Message>& messages, std::size_t count,
                      const Error* refusal, Usage& usage);

// A summary that fails is a warning.
void compact_if_due(Conversation& conversation);
// Does not look at the threshold. Fails if no summary can be had.
Compaction compact(Conversation& conversation);

}  // namespace mini_agent::detail
