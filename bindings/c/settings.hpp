// What a mini_agent_options_t holds, and how it is read from JSON. The names are those of the C++ fields.
#pragma once

#include "callbacks.hpp"

namespace binding {

struct Settings;

struct SubAgent {
    std::string name;
    std::string description;
    std::shared_ptr<const Settings> settings;
};

struct Settings {
    ma::AgentOptions agent;  // its tools are the host's own
    std::optional<std::string> model;
    std::optional<Strings> built_in_tools;
    std::vector<SubAgent> sub_agents;
    bool has_project_context = false;
    std::optional<Callback> answer_check;

    // A sub-agent has these of its parent.
    ma::Path folder;
    ma::WorkspaceOptions workspace;
    std::chrono::milliseconds command_timeout = ma::BashOptions().timeout;
    std::string parents_option;  // one that was given, and that a sub-agent cannot have
};

inline void read_built_in_tools(Fields& fields, Settings& settings) {
    if (!fields.read("tools", settings.built_in_tools)) return;
    const Strings known = {"bash", "read", "write", "edit", "list_dir"};
    for (const std::string& name : *settings.built_in_tools) {
        if (is_among(known, name)) continue;
        reject("`options.tools` has \"" + name + "\", which is not built in", "use one of " + listed(known));
    }
}

inline void read_run_options(Fields& fields, Settings& settings) {
    ma::AgentOptions& agent = settings.agent;
    fields.read("model", settings.model);
    fields.read("system_prompt", agent.system_prompt);
    read_built_in_tools(fields, settings);
    fields.read("project_context", settings.has_project_context);
    fields.read("max_turns", agent.max_turns);
    fields.read("max_tool_output", agent.max_tool_output);
    fields.read("views", agent.views);
    fields.read("audit", agent.audit);
    fields.read("guard_writes", agent.guard_writes);

    Fields budget = fields.inside("budget");
    budget.read("tokens", agent.budget.tokens);
    budget.read("time", agent.budget.time);
    budget.refuse_others();

    Fields compaction = fields.inside("compaction");
    compaction.read("enabled", agent.compaction.enabled);
    compaction.read("context_window", agent.compaction.context_window);
    compaction.read("threshold", agent.compaction.threshold);
    compaction.read("keep_messages", agent.compaction.keep_messages);
    compaction.read("instructions", agent.compaction.instructions);
    compaction.refuse_others();
}

inline void read_undo_options(Fields& fields, ma::AgentOptions& agent) {
    fields.read("undo", agent.undo);
    Fields journal = fields.inside("journal");
    journal.read("folder", agent.journal.folder);
    journal.read("max_size", agent.journal.max_size);
    journal.read("max_file_size", agent.journal.max_file_size);
    journal.read("max_project_files", agent.journal.max_project_files);
    journal.read("max_project_size", agent.journal.max_project_size);
    journal.refuse_others();
}

// It is true, false, or an object that widens it.
inline std::optional<ma::Sandbox> read_sandbox(Fields& fields) {
    Json given = false;
    fields.read("sandbox", given);
    if (given == false) return std::nullopt;
    ma::Sandbox sandbox;
    if (given == true) return sandbox;
    Fields wider(std::move(given), "options.sandbox");
    wider.read("writable", sandbox.writable);
    wider.read("network", sandbox.network);
    wider.refuse_others();
    return sandbox;
}

inline void read_workspace_options(Fields& fields, Settings& settings) {
    fields.read("folder", settings.folder);
    settings.workspace.sandbox = read_sandbox(fields);
    fields.read("confined", settings.workspace.confined);
    fields.read("environment", settings.workspace.environment);
    fields.read("launcher", settings.workspace.launcher);
    fields.read("shell", settings.workspace.shell);
    fields.read("command_timeout", settings.command_timeout);
}

inline ma::AnthropicOptions read_server_options(Fields& fields) {
    ma::AnthropicOptions server;
    fields.read("api_key", server.api_key);
    fields.read("auth_token", server.auth_token);
    fields.read("base_url", server.base_url);
    fields.read("use_environment", server.use_environment);
    fields.read("max_tokens", server.max_tokens);
    fields.read("effort", server.effort);
    fields.read("show_thinking", server.show_thinking);
    fields.read("streaming", server.streaming);
    fields.read("eager_input_streaming", server.eager_input_streaming);
    fields.read("prompt_caching", server.prompt_caching);
    fields.read("cache_for_an_hour", server.cache_for_an_hour);
    fields.read("headers", server.headers);
    fields.read("extra_body", server.extra_body);
    fields.read("server_tools", server.server_tools);
    fields.read("timeout", server.timeout);
    fields.read("connect_timeout", server.connect_timeout);
    fields.read("unstreamed_timeout", server.unstreamed_timeout);
    fields.read("max_retries", server.max_retries);
    fields.read("retry_delay", server.retry_delay);
    fields.read("max_idle_connections", server.max_idle_connections);
    fields.read("idle_timeout", server.idle_timeout);
    fields.read("proxy", server.proxy);
    fields.read("no_proxy", server.no_proxy);
    fields.read("ca_file", server.ca_file);
    fields.read("ca_dir", server.ca_dir);
    fields.read("client_cert", server.client_cert);
    fields.read("client_key", server.client_key);
    return server;
}

inline Settings read_settings(const char* json) {
    Fields fields(json_from(json, "json"), "options");
    Settings settings;
    settings.agent.tools = {};
    read_run_options(fields, settings);

    const std::size_t count_of_own = fields.read_count();
    read_undo_options(fields, settings.agent);
    read_workspace_options(fields, settings);
    ma::AnthropicOptions server = read_server_options(fields);
    if (fields.read_count() > count_of_own) settings.parents_option = fields.last_read();

    fields.refuse_others();
    settings.agent.provider = ma::anthropic_provider(std::move(server));
    return settings;
}

// A tool of the host's may take the place of a built-in one, but not of another of the host's.
inline void require_free_name(const Settings& settings, const std::string& name) {
    bool is_taken = settings.agent.tools.find(name) != nullptr;
    for (const SubAgent& sub_agent : settings.sub_agents) is_taken = is_taken || sub_agent.name == name;
    if (is_taken) reject("There is already a tool with the name \"" + name + "\"");
}

inline void add_tool(Settings& settings, ma::Tool tool) {
    require_free_name(settings, tool.name());
    settings.agent.tools.add(std::move(tool));
}

inline void add_sub_agent(Settings& settings, SubAgent sub_agent) {
    require_free_name(settings, sub_agent.name);
    const std::string& option = sub_agent.settings->parents_option;
    if (!option.empty()) reject("A sub-agent has its parent's `" + option + "`, and cannot name its own");
    settings.sub_agents.push_back(std::move(sub_agent));
}

inline void set_hook(Settings& settings, const std::string& name, Callback callback) {
    if (name == "approve") {
        settings.agent.approve = [callback](const ma::Approval& approval) {
            ask_approval(callback, approval);
        };
    } else if (name == "check_answer") {
        settings.answer_check = callback;
    } else {
        reject("The hook \"" + name + "\" is unknown", "use approve or check_answer");
    }
}

}  // namespace binding
