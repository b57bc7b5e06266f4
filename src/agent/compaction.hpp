// Replacing older messages with the model's summary of them.
#pragma once

#include "agent/conversation.hpp"

namespace mini_agent::detail {

// The number of tokens above which the context is compacted.
std::int64_t compaction_threshold(const CompactionOptions& wanted);

// Whether the reply was cut off because the history had left it too little of the window.
bool fills_window(const Message& reply, const Conversation& conversation, const Request& request);

// For these two, a summary that fails is a warning.
void compact_if_due(Conversation& conversation);
// True if it has compacted.
bool compact_after(Conversation& conversation, const Error& overflow);
// Does not look at the threshold. Fails if no summary can be had.
Compaction compact(Conversation& conversation);

}  // namespace mini_agent::detail
