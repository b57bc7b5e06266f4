// The built-in tools. Paths are relative to `directory`, or to the process's own if that is empty.
// Unless they are confined, they can reach whatever the process can. Agents on any threads may share them.
#pragma once

#include "os/path.hpp"
#include "tools/tool.hpp"

namespace mini_agent {

struct BashOptions {
    // How long a command may run if the call names no timeout. 0 is no limit.
    std::chrono::milliseconds timeout = std::chrono::seconds(600);
    // The command's whole environment, as NAME=value. If unset, it is the host's without the API's
    // credentials, and with variables that keep editors and pagers from waiting for a person.
    std::optional<std::vector<std::string>> environment{};
    // A program and its arguments to put before "bash -c COMMAND", such as a sandbox.
    std::vector<std::string> launcher{};
    // The name or path of the shell: a POSIX shell, pwsh, powershell or cmd. The default is bash. On Windows
    // it is the first that exists of Git's bash, PowerShell and cmd. The model is told which shell it has.
    std::string shell{};
};

// Runs a command. When the last copy of the tool is destroyed, it ends the background jobs that still hold
// its pipes, and removes its files of long output, unless a saved session names them.
Tool bash_tool(Path directory = {}, BashOptions options = {});
// Shows a text file with line numbers, or an image.
Tool read_tool(Path directory = {});
// Makes a file or replaces it whole.
Tool write_tool(Path directory = {});
// Replaces exact text in a file.
Tool edit_tool(Path directory = {});

// The four above.
Tools coding_tools(const Path& directory = {});

// Gives bash, read, write, edit and list_dir on a workspace of yours. `timeout` is as in BashOptions.
Tools workspace_tools(const std::shared_ptr<Workspace>& workspace,
                      std::chrono::milliseconds timeout = std::chrono::seconds(600));
// The first four of those. As a template, it leaves coding_tools({}) to the function above.
template <class W>
Tools coding_tools(const std::shared_ptr<W>& workspace) {
    Tools tools = workspace_tools(workspace);
    tools.remove("list_dir");
    return tools;
}

// Lists a folder, so that an agent without bash can look around.
Tool list_dir_tool(Path directory = {});

// Gives read, write, edit and list_dir, confined to `directory`. No path or symbolic link leads them out of
// it, not even a link that is swapped in during a call. To confine bash, use a Sandbox.
Tools confined_file_tools(const Path& directory = {});

// Gives the system prompt that is used if you set none. It tells the model that it is a coding assistant, and
// lists the tools.
std::string default_system_prompt(const Tools& tools);

}  // namespace mini_agent
