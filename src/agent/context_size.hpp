// How many tokens a request holds.
#pragma once

#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "provider/provider.hpp"

namespace mini_agent::detail {

static constexpr std::size_t bytes_per_token = 4;

static std::int64_t tokens_in(std::size_t bytes) {
    return static_cast<std::int64_t>(bytes / bytes_per_token);
}

// A quarter of the bytes, and 1,600 for each image or PDF.
inline std::int64_t estimate_tokens(const Message& message) {
    std::size_t bytes = 0;
    for (const Block& block : message.content) bytes += block_size(block);
    return tokens_in(bytes);
}

inline std::int64_t estimate_tokens(const std::vector<Message>& messages, std::size_t begin,
                                    std::size_t end) {
    std::int64_t tokens = 0;
    for (std::size_t i = begin; i < end; ++i) tokens += estimate_tokens(messages[i]);
    return tokens;
}

// The size of the request that got this reply, as the server has reported it; 0 if it has not, or if that
// request had a view.
inline std::int64_t reported_input(const Message& reply) {
    // With its own tools, the server reports the sum over all rounds that it has made.
    const bool made_rounds = any_block(reply, [](const Block& block) {
        return is_server_call(block) || ends_with(opaque_type(block), "_tool_result");
    });
    return made_rounds || !reply.view.is_null()
               ? 0
               : reply.usage.input + reply.usage.cache_read + reply.usage.cache_write;
}

// The newest reply's usage plus an estimate of what follows it; without any usage, an estimate of everything.
inline std::int64_t measure_context(const Request& request) {
    std::int64_t tokens = 0;
    for (auto message = request.messages.rbegin(); message != request.messages.rend(); ++message) {
        if (const std::int64_t sent = reported_input(*message); sent > 0)
            return tokens + sent + message->usage.output;
        tokens += estimate_tokens(*message);
    }
    std::size_t bytes = request.system_prompt.size();
    for (const ToolSchema& tool : request.tools)
        bytes += tool.description.size() + json_size(tool.input_schema);
    return tokens + tokens_in(bytes);
}

// Whether the count has grown since the last reply, and by about as much as the history has.
static bool has_kept_pace(const std::vector<Message>& messages, std::int64_t reported) {
    std::int64_t added = 0;
    for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
        added += estimate_tokens(*message);
        if (const std::int64_t before = reported_input(*message); before > 0)
            return reported > before + added / 2;
    }
    return false;
}

// Whether the usage of `reply` shows that the server has read only a part of `messages`.
inline bool was_cut_by_server(const std::vector<Message>& messages, const Message& reply) {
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
