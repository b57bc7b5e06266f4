// What an answer shows about the server's context window.
#pragma once

#include "provider/context_size.hpp"

namespace mini_agent::detail {

// Whether the server says that the context is too long. A limit on bytes is about this server alone.
inline bool is_named_overflow(const Error& error) {
    return error.kind == ErrorKind::context_overflow && error.status != 413 &&
           error.type != "request_too_large";
}

// The rejection that a reply amounts to, if the history had left it too little of the window. `asked` is the
// request's max_tokens, and `wanted` what that would have been in a larger window.
inline std::optional<Error> overflow_in(const Message& reply, int asked, int wanted) {
    const std::int64_t input = reported_input(reply);
    const std::int64_t output = reply.usage.output;
    // A reply that is longer than its history is to blame itself.
    if (!is_cut_off(reply) || output > input) return std::nullopt;
    const char* message = "The reply ran into the end of the context window";
    if (reply.stop_reason != "max_tokens") return Error{ErrorKind::context_overflow, message};
    // llama.cpp has no other stop reason for a full window. No window is under 2,000 tokens, and a round
    // count is a gateway's own limit on replies.
    const bool is_round = output > 0 && (output % 1000 == 0 || output % 256 == 0);
    const bool hit_lowered_limit = output >= asked && asked < wanted;
    const bool stopped_short = output < asked - asked / 10 && !is_round;
    const bool is_early = hit_lowered_limit || stopped_short;
    if (input + output < 2000 || !is_early) return std::nullopt;
    return Error{ErrorKind::history_refused, message};
}

// Whether the count has grown since the last reply, and by about as much as the history has.
static bool has_kept_pace(const Messages& messages, std::int64_t reported) {
    std::int64_t added = 0;
    for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
        added += estimate_tokens(*message);
        if (const std::int64_t before = reported_input(*message); before > 0)
            return reported > before + added / 2;
    }
    return false;
}

// Whether the usage of `reply` shows that the server has read only a part of `messages`.
inline bool was_cut_by_server(const Messages& messages, const Message& reply) {
    const std::int64_t reported = reported_input(reply);
    // No window is this small, and some servers report no real count.
    if (reported < 1000) return false;
    // To go through a long history at each turn would take quadratic time. A cut stops the count, which
    // shows.
    if (messages.size() > 100 && has_kept_pace(messages, reported)) return false;
    std::int64_t before = 0;
    std::size_t bytes = 0;
    for (const Message& message : messages) {
        if (message.model == reply.model) before = std::max(before, reported_input(message));
        for (const Block& block : message.content) {
            // Only text counts, as an image may cost a few tokens or thousands.
            if (const auto* result = block.get_if<ToolResultBlock>()) bytes += result->content.size();
            if (block.get_if<TextBlock>() || block.get_if<ToolUseBlock>()) bytes += block_size(block);
        }
    }
    // The estimate may be high, so it takes a wide gap, or another sign: a count that is a window's round
    // size, or that has not grown with the history.
    const std::int64_t estimate = tokens_in(bytes);
    const bool looks_capped = (reported + 1) % 1024 <= 1 || reported <= before;
    return reported < (looks_capped ? estimate : estimate / 2);
}

}  // namespace mini_agent::detail
