// The environment that commands get.
#pragma once

#include "core/text.hpp"
#include "os/environment.hpp"

namespace mini_agent::detail {

// The host's variables as NAME=value, without the API's credentials.
inline Strings command_environment() {
    Strings variables = environment_variables();
    const auto is_credential = [](const std::string& variable) {
        return is_one_of(variable_name(variable),
                         {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"});
    };
    remove_where(variables, is_credential);
    return variables;
}

// The same, but so that no program waits for a person: editors fail, pagers pass their text on, and nothing
// opens a dialog or the user's terminal.
inline Strings unattended_environment() {
    const std::string git_editor =
        "echo 'No editor can run here. Use -m, -F or --no-edit, "
        "or set GIT_EDITOR or GIT_SEQUENCE_EDITOR to a script or to true.' >&2; false";
    // Programs split EDITOR in different ways, or not at all, so this reason is one word.
    const std::string editor = "no-editor-can-run-here-so-pass-the-text-in-a-flag-or-a-file";
    Strings variables = {"GIT_EDITOR=" + git_editor,
                         "GIT_SEQUENCE_EDITOR=" + git_editor,
                         "EDITOR=" + editor,
                         "VISUAL=" + editor,
                         "PAGER=cat",
                         "GIT_PAGER=cat",
                         "GIT_TERMINAL_PROMPT=0",
                         "GIT_ASKPASS=",
                         "GCM_INTERACTIVE=never",
                         "SSH_ASKPASS_REQUIRE=never",
                         "DEBIAN_FRONTEND=noninteractive",
                         "PIP_NO_INPUT=1"};
    // There, Python would write to a pipe in the ANSI code page, and fail on any other character.
    if (starts_with(platform_name(), "Windows")) variables.emplace_back("PYTHONIOENCODING=utf-8");
    const auto ours = static_cast<std::ptrdiff_t>(variables.size());
    for (std::string& variable : command_environment()) {
        const std::string name = variable_name(variable) + "=";
        const auto is_set = [&](const std::string& own) { return starts_with(own, name); };
        // Without a variable of its own, a program falls back on ours.
        const bool asks = ends_with(name, "EDITOR=") || ends_with(name, "PAGER=") ||
                          ends_with(name, "ASKPASS=") || name == "GPG_TTY=";
        if (!asks && std::none_of(variables.begin(), variables.begin() + ours, is_set))
            variables.push_back(std::move(variable));
    }
    return variables;
}

}  // namespace mini_agent::detail
