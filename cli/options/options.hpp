// What the command line asks for.
#pragma once

#include "settings.hpp"

enum class Action { chat, compact, allow, deny, undo, redo, list, tree, usage, serve_editor, help, version };

// Where the session is, and which one.
struct SessionChoice {
    bool is_saved = true;
    bool continues = false;  // with the newest in the folder
    bool is_new = false;     // even so
    std::string folder;      // "" for the working directory's own
    std::string file;
    std::string branch;  // the id of an entry
};

struct Options {
    Action action = Action::chat;
    std::optional<std::string> prompt;
    bool reads_input = false;
    Strings attached_files;
    std::string reason_for_denial;
    ma::UndoOptions undo;

    bool is_interactive = false;
    bool prints_json = false;
    bool is_quiet = false;

    SessionChoice session;
    Settings settings;
    ma::Sandbox sandbox;  // what it allows, which no session keeps
    std::string shell;
    std::string more_system_prompt;
    bool has_context = true;
    bool has_home_skills = false;
    Strings offered_models;  // in an editor

    ma::AnthropicOptions provider;
    ma::AgentOptions agent;  // without what agent_options() works out

    bool decides() const { return action == Action::allow || action == Action::deny; }
    bool widens_sandbox() const { return sandbox.network || !sandbox.writable.empty(); }
};
