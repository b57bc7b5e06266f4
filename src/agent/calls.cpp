#include "agent/calls.hpp"

#include "core/json.hpp"
#include "core/text.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

void check_tool_definitions(const Tools& tools) {
    for (const Tool& tool : tools) {
        const std::string& name = tool.name();
        if (name.empty() || name.size() > 128 || !std::all_of(name.begin(), name.end(), is_name_char)) {
            fail(ErrorKind::invalid_argument,
                 "Bad tool name \"" + name + "\": use 1 to 128 letters, digits, _ and -");
        }
        const Json& schema = tool.schema().input_schema;
        if (string_at(schema, "type") != "object" || schema.contains("oneOf") || schema.contains("anyOf") ||
            schema.contains("allOf")) {
            fail(ErrorKind::invalid_argument,
                 "The schema of the tool " + name +
                     " must have the type \"object\", without oneOf, anyOf or allOf");
        }
    }
}

static ToolResult check_and_run(const AgentOptions& options, const ToolUseBlock& call,
                                const ToolContext& context) {
    fail_if_cancelled(context.cancel);
    const Tool* tool = options.tools.find(call.name);
    if (!tool) return ToolResult::error("Unknown tool: " + call.name);
    if (call.input.is_string()) {
        return ToolResult::error(
            "The arguments are not valid JSON, or not an object, so the call did not run: " +
            shorten(call.input.get_ref<const std::string&>(), 500));
    }
    if (options.approve) {
        Result<Json> input = tool->validate(call.input);
        if (!input) return ToolResult::error(input.error().message);
        const auto denial = guarded([&] {
            return ask_approval(options.approve, {call.id, call.name, std::move(*input)}, context.cancel);
        });
        fail_if_cancelled(context.cancel);
        if (!denial)
            return ToolResult::error("The call was denied: the approval failed: " + denial.error().message);
        if (*denial)
            return ToolResult::error("The call was denied" + ((*denial)->empty() ? "" : ": " + **denial));
    }
    return (*tool)(call.input, context);
}

ToolResult run_call(const AgentOptions& options, const ToolUseBlock& call, const ToolContext& context) {
    Result<ToolResult> outcome = guarded([&] { return check_and_run(options, call, context); });
    ToolResult result = outcome ? std::move(*outcome) : ToolResult::error(outcome.error().message);
    result.output = mend_utf8(std::move(result.output));
    if (options.max_tool_output > 0 && result.output.size() > options.max_tool_output) {
        result.output = shorten(result.output, options.max_tool_output);
    }
    if (nests_deeper(result.details, max_json_depth)) result.details = "left out: nested too deeply";
    return result;
}

}  // namespace mini_agent::detail
