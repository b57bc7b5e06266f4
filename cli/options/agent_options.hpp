// From the program's options and a session's settings to those of an agent.
#pragma once

#include "../failure.hpp"
#include "options.hpp"

inline void check_sandbox_flags(const Options& options, const Settings& settings) {
    if (!options.widens_sandbox() || settings.is_sandboxed.value_or(false)) return;
    fail_usage(std::string(options.sandbox.network ? "--network" : "--writable") + " needs --sandbox");
}

// "" is the working directory.
inline std::shared_ptr<ma::Workspace> make_workspace(const Options& options, const Settings& settings,
                                                     const std::filesystem::path& folder) {
    ma::WorkspaceOptions workspace;
    workspace.shell = options.shell;
    if (settings.is_sandboxed.value_or(false)) workspace.sandbox = options.sandbox;
    return ma::local_workspace(folder, std::move(workspace));
}

inline ma::AgentOptions agent_options(const Options& options, const Settings& settings,
                                      const std::shared_ptr<ma::Workspace>& workspace) {
    ma::AgentOptions agent = options.agent;
    if (!agent.provider) agent.provider = ma::anthropic_provider(options.provider);
    if (settings.model) agent.model = *settings.model;
    const ma::Tools all = ma::workspace_tools(workspace);
    agent.tools = {};
    for (const std::string& name : settings.tools.value_or(default_tools())) agent.tools.add(*all.find(name));
    if (!options.more_system_prompt.empty())
        agent.system_prompt = ma::default_system_prompt(agent.tools) + options.more_system_prompt;
    return agent;
}

// A new session gets the context of the project in `folder`, and a resumed one is told what has changed.
inline void add_project_context(ma::AgentOptions& agent, const Options& options,
                                const std::filesystem::path& folder,
                                const std::function<void(const std::string&)>& warn) {
    if (!options.has_context) return;
    const bool at_home = options.has_home_skills;
    agent.project_context = [folder, at_home, warn](const ma::CancelToken& cancel) {
        const std::vector<ma::ContextSection> sections = ma::gather_project_context(folder, cancel, at_home);
        if (!sections.empty() && sections.back().name == "warnings") {
            for (const std::string& line : lines_of(sections.back().text)) warn(line);
        }
        return ma::render_project_context(sections);
    };
    agent.before_turn = [folder, at_home](ma::Turn& turn) {
        if (turn.number == 1)
            turn.add(ma::project_context_update(turn.session, folder, turn.cancel, at_home));
    };
}
