#include "tools/tool.hpp"

#include "core/access.hpp"
#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/shared.hpp"
#include "tools/validate.hpp"

namespace mini_agent {

ToolResult ToolResult::error(std::string text) {
    ToolResult result(std::move(text));
    result.is_error = true;
    return result;
}

ToolResult ToolResult::deferred(Json details) {
    ToolResult result;
    result.details = std::move(details);
    result.is_deferred = true;
    return result;
}

struct Tool::State {
    ToolSchema schema;
    Json schema_to_check;  // null if it is the one that the model sees
    std::vector<std::string> warnings;
    Function function;
    std::optional<Tool> previewer{};  // its output is the preview
    std::shared_ptr<Workspace> workspace{};
    Effects effects = Effects::anything;
    std::vector<Tool> sub_agent_tools{};
};

Tool::Tool(ToolSchema schema, Function function)
    : state_(detail::new_shared<State>(State{std::move(schema), {}, {}, std::move(function)})) {}

Tool::Tool(ToolSchema schema, detail::Schemas described, Function function)
    : Tool(std::move(schema), std::move(function)) {
    state_->schema.input_schema = std::move(described.shown);
    state_->schema_to_check = std::move(described.checked);
    state_->warnings = std::move(described.warnings);
}

Tool Tool::wrap(Function function) const {
    Tool wrapper(schema(), std::move(function));
    State& state = *wrapper.state_;
    state.schema_to_check = state_->schema_to_check;
    state.warnings = state_->warnings;
    state.previewer = state_->previewer;
    state.workspace = state_->workspace;
    state.sub_agent_tools = state_->sub_agent_tools;
    if (effects() == Effects::reads) state.effects = Effects::reads;
    return wrapper;
}

// It has a state of its own, and shares the function with the original.
Tool Tool::copy() const {
    Tool same = wrap([original = state_](const Json& input, const ToolContext& context) {
        return original->function(input, context);
    });
    same.state_->effects = effects();
    return same;
}

Effects Tool::effects() const { return state_->effects; }

Tool Tool::with_effects(Effects effects) const {
    Tool changed = copy();
    changed.state_->effects = effects;
    return changed;
}

Tool Tool::with_extra(Json fields) const {
    Tool changed = copy();
    changed.state_->schema.extra = std::move(fields);
    return changed;
}

ToolResult Tool::json_result(const Json& json) {
    return json.is_string() ? json.get<std::string>() : detail::dump_json(json);
}

const std::vector<std::string>& detail::warnings_of(const Tool& tool) { return Access::state(tool).warnings; }

Tool detail::built_in(Tool tool, std::shared_ptr<Workspace> workspace, Effects effects) {
    Access::state(tool).effects = effects;
    Access::state(tool).workspace = std::move(workspace);
    Access::state(tool).schema_to_check["additionalProperties"] = false;
    return tool;
}

Tool detail::with_sub_agent(Tool tool, const Tools& its_tools) {
    Access::state(tool).effects = Effects::records;
    Access::state(tool).sub_agent_tools.assign(its_tools.begin(), its_tools.end());
    return tool;
}

const std::vector<Tool>& detail::sub_agent_tools_of(const Tool& tool) {
    return Access::state(tool).sub_agent_tools;
}

bool detail::is_same_tool(const Tool& a, const Tool& b) { return &Access::state(a) == &Access::state(b); }

const std::shared_ptr<Workspace>& Tool::workspace() const { return state_->workspace; }

Tool Tool::previewed_by(const Tool& previewer) const {
    Tool changed = copy();
    changed.state_->previewer = previewer;
    return changed;
}

ToolResult Tool::preview_result(Json input, const ToolContext& context) const {
    if (!state_->previewer) return {};
    const Result<Json> valid = validate(std::move(input));
    return valid ? (*state_->previewer)(*valid, context) : ToolResult::error(valid.error().message);
}

Result<std::string> detail::preview_text(ToolResult preview, const CancelToken& cancel) {
    if (!preview.is_error) return std::move(preview.output);
    return Error{cancel.cancelled() ? ErrorKind::aborted : ErrorKind::invalid_argument,
                 std::move(preview.output)};
}

Result<std::string> Tool::preview(Json input, const CancelToken& cancel) const {
    return detail::preview_text(preview_result(std::move(input), {"", cancel}), cancel);
}

const ToolSchema& Tool::schema() const { return state_->schema; }

Result<Json> Tool::validate(Json input) const {
    const Json& rules = state_->schema_to_check.is_null() ? schema().input_schema : state_->schema_to_check;
    std::string faults;
    for (const std::string& fault : detail::validate_input(rules, input)) faults += "\n" + fault;
    if (faults.empty()) return input;
    return Error{ErrorKind::invalid_argument, "Parameter validation failed:" + faults};
}

ToolResult Tool::operator()(Json input, const ToolContext& context) const {
    const Result<Json> valid = validate(std::move(input));
    if (!valid) return ToolResult::error(valid.error().message);
    try {
        return state_->function(*valid, context);
    } catch (const detail::Failure& failure) {  // from a built-in tool, and worded for the model
        return ToolResult::error(failure.what());
    } catch (...) {
        return ToolResult::error("Tool execution error: " + detail::current_error().message);
    }
}

Tools::Tools(std::initializer_list<Tool> tools) {
    for (const Tool& tool : tools) add(tool);
}

void Tools::add(Tool tool) {
    if (const Tool* same = find(tool.name())) {
        tools_[static_cast<std::size_t>(same - tools_.data())] = std::move(tool);
    } else {
        tools_.push_back(std::move(tool));
    }
}

bool Tools::remove(std::string_view name) {
    const Tool* found = find(name);
    if (found) tools_.erase(begin() + (found - tools_.data()));
    return found != nullptr;
}

const Tool* Tools::find(std::string_view name) const {
    const auto found = std::find_if(begin(), end(), [&](const Tool& tool) { return tool.name() == name; });
    return found == end() ? nullptr : &*found;
}

std::vector<ToolSchema> Tools::schemas() const {
    std::vector<ToolSchema> schemas;
    schemas.reserve(tools_.size());
    for (const Tool& tool : tools_) schemas.push_back(tool.schema());
    return schemas;
}

}  // namespace mini_agent
