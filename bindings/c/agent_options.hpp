// From the settings to the options of one agent, which has a workspace of its own.
#pragma once

#include "settings.hpp"

namespace binding {

// What a sub-agent starts from.
struct Inheritance {
    ma::Tools all_built_in;  // on the one workspace
    std::string folder;
    std::string model = ma::AgentOptions().model;
    Strings built_in_tools = {"bash", "read", "write", "edit"};
};

inline void add_project_context(ma::AgentOptions& options, const std::string& folder) {
    options.project_context = [folder](const ma::CancelToken& cancel) {
        return ma::render_project_context(ma::gather_project_context(folder, cancel));
    };
    options.before_turn = [folder](ma::Turn& turn) {
        if (turn.number == 1) turn.add(ma::project_context_update(turn.session, folder, turn.cancel));
    };
}

inline ma::AgentOptions agent_options(const Settings& settings, Inheritance inherited) {
    if (settings.model) inherited.model = *settings.model;
    if (settings.built_in_tools) inherited.built_in_tools = *settings.built_in_tools;

    ma::AgentOptions options = settings.agent;
    options.model = inherited.model;
    options.tools = {};
    for (const std::string& name : inherited.built_in_tools)
        options.tools.add(*inherited.all_built_in.find(name));
    for (const ma::Tool& tool : settings.agent.tools) options.tools.add(tool);
    for (const SubAgent& sub_agent : settings.sub_agents) {
        ma::AgentOptions its_options = agent_options(*sub_agent.settings, inherited);
        its_options.provider = nullptr;  // which gives it that of the run
        options.tools.add(ma::agent_tool(sub_agent.name, sub_agent.description, std::move(its_options)));
    }
    if (settings.has_project_context) add_project_context(options, inherited.folder);
    return options;
}

inline ma::AgentOptions agent_options(const Settings& settings) {
    const std::shared_ptr<ma::Workspace> workspace = ma::local_workspace(settings.folder, settings.workspace);
    const std::string folder = workspace->folder();
    std::error_code ignored;
    if (!std::filesystem::is_directory(ma::Path(folder), ignored))
        reject("`options.folder` is " + folder + ", which is not a folder");
    return agent_options(settings, {ma::workspace_tools(workspace, settings.command_timeout), folder});
}

}  // namespace binding
