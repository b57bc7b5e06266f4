// How many tokens a request holds.
#pragma once

#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "provider/provider.hpp"

namespace mini_agent::detail {

static constexpr std::size_t bytes_per_token = 4;

inline std::int64_t tokens_in(std::size_t bytes) {
    return static_cast<std::int64_t>(bytes / bytes_per_token);
}

inline std::int64_t estimate_tokens(const Message& message) {
    std::size_t bytes = 0;
    for (const Block& block : message.content) bytes += block_size(block);
    return tokens_in(bytes);
}

inline std::int64_t estimate_tokens(const Messages& messages, std::size_t begin, std::size_t end) {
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
    const bool is_sum = made_rounds || reply.context_tokens > 0;
    if (is_sum || !reply.view.is_null()) return 0;
    return reply.usage.input + reply.usage.cache_read + reply.usage.cache_write;
}

// The newest reply's usage plus an estimate of what follows it; without any usage, an estimate of everything.
inline std::int64_t measure_context(const Request& request) {
    std::int64_t tokens = 0;
    for (auto message = request.messages.rbegin(); message != request.messages.rend(); ++message) {
        if (message->context_tokens > 0 && message->view.is_null()) return tokens + message->context_tokens;
        if (const std::int64_t sent = reported_input(*message); sent > 0)
            return tokens + sent + message->usage.output;
        tokens += estimate_tokens(*message);
    }
    std::size_t bytes = request.system_prompt.size();
    for (const ToolSchema& tool : request.tools) {
        if (!is_loaded_on_demand(tool)) bytes += tool.description.size() + json_size(tool.input_schema);
    }
    return tokens + tokens_in(bytes);
}

}  // namespace mini_agent::detail
