// Which messages a compaction keeps, and so which it summarises.
#pragma once

#include "provider/context_size.hpp"

namespace mini_agent::detail {

struct KeepRule {
    std::size_t messages = 0;       // this many of the newest stay,
    std::int64_t spare_tokens = 0;  // and more while all come to less than this,
    std::int64_t max_tokens = 0;    // but fewer if they come to more than this,
    bool must_summarise = true;     // or with this, if they are all that there is.
};

// A call is never parted from its result, nor a paused turn from its rest.
static bool may_part_before(const Messages& messages, std::size_t index) {
    if (index < messages.size() && has_results(messages[index])) return false;
    const Message& before = messages[index - 1];
    return !is_paused(before) && !has_calls(before);
}

// How many of the oldest messages to summarise, or 0. What the model has not seen always stays.
inline std::size_t count_to_summarise(const Messages& messages, const KeepRule& rule) {
    const std::size_t unseen = first_unseen(messages);
    const std::size_t old_summaries = !messages.empty() && messages.front().author == Author::library ? 1 : 0;
    const auto keeps_enough = [&](std::size_t count) { return messages.size() - count >= rule.messages; };

    // From the end backwards: the first place is taken, and then each that keeps more, while the rule asks
    // so.
    std::size_t count = 0;
    std::int64_t tokens = 0;  // of the messages from `at` on
    for (std::size_t at = messages.size(); at > old_summaries; --at) {
        if (at <= unseen && may_part_before(messages, at)) {
            const bool is_satisfied = keeps_enough(count) && tokens >= rule.spare_tokens;
            if (count != 0 && (is_satisfied || tokens > rule.max_tokens)) return count;
            count = at;
        }
        tokens += estimate_tokens(messages[at - 1]);
    }
    const bool is_called_for = rule.must_summarise || tokens > rule.max_tokens || keeps_enough(count);
    return is_called_for ? count : 0;
}

}  // namespace mini_agent::detail
