// Running one call: whatever goes wrong becomes an error result.
#pragma once

#include "agent/options.hpp"

namespace mini_agent::detail {

// Fails on a tool that the API would refuse.
void check_tool_definitions(const Tools& tools);

ToolResult run_call(const AgentOptions& options, const ToolUseBlock& call, const ToolContext& context);

// Asks the hook and waits for its answer. Returns the reason if the call is denied.
std::optional<std::string> ask_approval(const std::function<void(Approval)>& hook, ToolUseBlock call,
                                        const CancelToken& cancel);

}  // namespace mini_agent::detail
