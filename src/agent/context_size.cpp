#include "agent/context_size.hpp"

#include "core/blocks.hpp"
#include "core/json.hpp"

namespace mini_agent::detail {

static constexpr std::size_t bytes_per_token = 4;

static std::int64_t tokens_in(std::size_t bytes) {
    return static_cast<std::int64_t>(bytes / bytes_per_token);
}

std::int64_t estimate_tokens(const Message& message) {
    std::size_t bytes = 0;
    for (const Block& block : message.content) bytes += block_size(block);
    return tokens_in(bytes);
}

std::int64_t measure_context(const Request& request) {
    std::int64_t tokens = 0;
    for (auto message = request.messages.rbegin(); message != request.messages.rend(); ++message) {
        const Usage& usage = message->usage;
        const std::int64_t sent = usage.input + usage.cache_read + usage.cache_write;
        if (sent > 0) return tokens + sent + usage.output;
        tokens += estimate_tokens(*message);
    }
    std::size_t bytes = request.system_prompt.size();
    for (const ToolSchema& tool : request.tools)
        bytes += tool.description.size() + json_size(tool.input_schema);
    return tokens + tokens_in(bytes);
}

}  // namespace mini_agent::detail
