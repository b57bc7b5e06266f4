// The built-in tools. Paths are relative to `directory`, or to the process's own if that is empty.
// Unless they are confined, they can reach whatever the process can. Agents on any threads may share them.
#pragma once

#include <filesystem>

#include "tools/tool.hpp"

namespace mini_agent {

struct BashOptions {
    // For a call that names none; 0: none.
    std::chrono::milliseconds timeout = std::chrono::seconds(600);
    // All variables, as NAME=value. By default the host's, without the API's credentials.
    std::optional<std::vector<std::string>> environment{};
    // A program and its arguments to put before "bash -c COMMAND", such as a sandbox.
    std::vector<std::string> launcher{};
};

// When its last copy is destroyed, it removes its files of saved output and ends the background jobs that
// still hold its pipes.
Tool bash_tool(std::filesystem::path directory = {}, BashOptions options = {});
Tool read_tool(std::filesystem::path directory = {});
Tool write_tool(std::filesystem::path directory = {});
Tool edit_tool(std::filesystem::path directory = {});

// The four above.
Tools coding_tools(const std::filesystem::path& directory = {});

// Lists a folder, so that an agent without bash can look around.
Tool list_dir_tool(std::filesystem::path directory = {});

// read, write, edit and list_dir, held to `directory`: no path or symbolic link leads them out of it, not
// even a link that is swapped in during a call. bash cannot be held so; BashOptions::launcher is for that.
Tools confined_file_tools(const std::filesystem::path& directory = {});

}  // namespace mini_agent
