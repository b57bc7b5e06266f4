// Running a reply's calls. Each is prepared, executed and finalized; what goes wrong becomes an error result.
#pragma once

#include "agent/conversation.hpp"

namespace mini_agent::detail {

// Fails on a tool that the API would refuse, and warns of one that is badly described.
void check_tool_definitions(const Tools& tools, const EventSink& emit);

// Runs the calls in order, and saves each result. True if a tool asks to end the run.
bool run_calls(Conversation& conversation, const Message& reply);

struct Verdict {
    std::optional<std::string> denial{};  // the reason, if the call is denied
    std::optional<Json> input{};          // in place of the model's
};

// Asks the hook and waits for its answer.
Verdict ask_approval(const std::function<void(Approval)>& hook, ToolUseBlock call, const CancelToken& cancel);

}  // namespace mini_agent::detail
