// The shells that run the model's commands.
#pragma once

#include "core/text.hpp"
#include "os/path.hpp"
#include "os/process.hpp"

namespace mini_agent::detail {

enum class ShellKind { posix, powershell, cmd };

// "bash". On Windows it is Git's bash where there is one, else PowerShell, else cmd.
std::string default_shell();

// The same for a shell of the kind posix or cmd, which depends on the system.
void add_native_shell_call(Command& command, const std::string& shell, const std::string& text);

// For a POSIX shell. Were the text among its arguments, `pgrep -f NAME` would find the shell that runs it.
inline void add_call_through_variable(Command& command, const std::string& shell, const std::string& text) {
    command.environment.push_back("MINI_AGENT_COMMAND=" + text);
    command.argv.insert(command.argv.end(),
                        {shell, "-c", "eval \"unset MINI_AGENT_COMMAND; $MINI_AGENT_COMMAND\""});
}

// It is judged by the program's name.
inline ShellKind kind_of_shell(const std::string& shell) {
    const std::string name = to_lower(to_text(to_path(shell).stem()));
    if (name == "cmd") return ShellKind::cmd;
    return is_one_of(name, {"pwsh", "powershell"}) ? ShellKind::powershell : ShellKind::posix;
}

// Adds to `command` what makes `shell` run `text`, and print in UTF-8.
inline void add_shell_call(Command& command, const std::string& shell, const std::string& text) {
    if (kind_of_shell(shell) != ShellKind::powershell) return add_native_shell_call(command, shell, text);
    // Left alone, it would print in the OEM code page, and turn each failing status into 1. Version 5 would
    // also redirect into UTF-16, and take a program's words on stderr for a failure.
    const std::string script = concat(
        "try { $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new() } catch {}; "
        "$PSDefaultParameterValues['Out-File:Encoding'] = 'utf8'; ",
        text,
        "\nif (!$?) { exit $(if ($LASTEXITCODE) { $LASTEXITCODE } "
        "elseif ($Error[0].FullyQualifiedErrorId -like 'NativeCommandError*') { 0 } else { 1 }) }");
    command.argv.insert(command.argv.end(), {shell, "-NoProfile", "-NonInteractive", "-Command", script});
}

}  // namespace mini_agent::detail
