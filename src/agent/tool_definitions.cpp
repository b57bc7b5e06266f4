// Checking the tools of a run before any request: their definitions, and their sandboxes.
#include "agent/steps.hpp"
#include "workspace/sandbox.hpp"

namespace mini_agent::detail {

static bool is_plain_object_schema(const Json& schema) {
    const bool is_combined = schema.contains("oneOf") || schema.contains("anyOf") || schema.contains("allOf");
    return string_at(schema, "type") == "object" && !is_combined;
}

// A sandbox cannot leave a hole in a writable folder, so the copies for undo have to be elsewhere.
static void check_sandbox(Workspace& workspace, const AgentOptions& options) {
    std::optional<Sandbox> sandbox = workspace.sandbox();
    if (!sandbox) return;
    require_confinement(sandbox->network);
    for (const Path& path : sandbox->writable) {
        if (is_missing(path)) reject("The sandbox's writable ", to_text(path), " does not exist");
    }
    if (!options.undo) return;
    const fs::path journal = fs::weakly_canonical(Journal(options.journal).folder);  // it may not exist yet
    sandbox->writable.emplace_back(to_path(workspace.folder()));
    for (const Path& path : sandbox->writable) {
        if (!lies_in(journal, path) && !lies_in(path, journal)) continue;
        fail_with_hint(
            ErrorKind::invalid_argument,
            concat("The sandbox may change ", to_text(path), ", and so the journal in ", to_text(journal)),
            "work in a smaller folder, or keep the journal elsewhere");
    }
}

static bool is_sandboxed(const Tool& tool) { return tool.workspace() && tool.workspace()->sandbox(); }

// The default options have tools without a sandbox, so a sub-agent could easily become a way out of one.
static void require_sandbox_for_sub_agent(const Tool& sub_agent) {
    for (const Tool& tool : sub_agent_tools_of(sub_agent)) {
        require_sandbox_for_sub_agent(tool);
        const bool changes_this_machine =
            tool.workspace() && tool.workspace()->is_local() && tool.effects() != Effects::reads;
        if (!changes_this_machine || is_sandboxed(tool)) continue;
        fail_with_hint(ErrorKind::invalid_argument,
                       concat("The tool ", tool.name(), " of the sub-agent ", sub_agent.name(),
                              " has no sandbox, but its parent has one"),
                       "make the tools of both from the same workspace");
    }
}

void check_tool_definitions(Run& run) {
    if (any_of(run.tools(), is_sandboxed)) {
        for (const Tool& tool : run.tools()) require_sandbox_for_sub_agent(tool);
    }
    for (const std::shared_ptr<Workspace>& workspace : run.workspaces())
        check_sandbox(*workspace, run.options);
    for (const Tool& tool : run.tools()) {
        const std::string& name = tool.name();
        if (name != legal_name(name))
            reject("Bad tool name \"", name, "\": use 1 to 128 letters, digits, _ and -");
        for (const std::string& warning : warnings_of(tool))
            run.tell(Warning{concat("In the tool ", name, ", ", warning)});
        if (const Json& extra = tool.schema().extra; !extra.is_null() && !extra.is_object())
            reject("The extra fields of the tool ", name, " must be a JSON object");
        if (!is_plain_object_schema(tool.schema().input_schema)) {
            reject("The schema of the tool ", name,
                   " must have the type \"object\", without oneOf, anyOf or allOf");
        }
    }
}

}  // namespace mini_agent::detail
