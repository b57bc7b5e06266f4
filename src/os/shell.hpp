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

// Passes on a command's output. On Windows, a line that is not UTF-8 is converted from the OEM code page.
// `pending` holds the start of a character between calls, and empty `bytes` mark the end.
void decode_output(std::string& pending, std::string_view bytes,
                   const std::function<void(std::string_view)>& take);

// It is judged by the program's name.
inline ShellKind kind_of_shell(const std::string& shell) {
    const std::string name = to_lower(to_text(to_path(shell).stem()));
    return name == "cmd"                             ? ShellKind::cmd
           : is_one_of(name, {"pwsh", "powershell"}) ? ShellKind::powershell
                                                     : ShellKind::posix;
}

// Adds to `command` what makes `shell` run `text`.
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
