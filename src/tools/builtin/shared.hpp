// What the built-in tools have in common.
#pragma once

#include "core/text.hpp"
#include "os/file.hpp"
#include "os/wait.hpp"
#include "tools/tool.hpp"

namespace mini_agent::detail {

// The most that one call sends to the model, notices aside.
inline constexpr std::size_t max_output_lines = 2000;
inline constexpr std::size_t max_output_bytes = std::size_t{50} << 10;

inline constexpr const char* path_help = "Absolute, or relative to the working directory";

// Where a file tool works.
struct Workspace {
    Location locate(const std::string& path, bool make_folders = false) const {
        if (path.empty()) fail(ErrorKind::invalid_argument, "The path is empty");
        if (path.find('\0') != std::string::npos)
            fail(ErrorKind::invalid_argument, "The path contains a NUL");
        return confined ? locate_beneath(directory.empty() ? "." : directory, path, make_folders)
                        : directory / path;
    }

    fs::path directory;
    bool confined = false;
};

// A sentence on what the nearest folder above `path` holds, or "".
std::string what_is_near(const Workspace& workspace, const std::string& path);

// Calls `open` with the location of `path`. If that is missing, the failure says what there is instead.
template <class F>
auto open_existing(const Workspace& workspace, const std::string& path, F open) {
    try {
        return open(workspace.locate(path));
    } catch (Failure& failure) {
        if (ends_with(failure.error.message, errno_text(ENOENT)))
            failure.error.message += what_is_near(workspace, path);
        throw;
    }
}

Tool make_read_tool(Workspace workspace);
Tool make_write_tool(Workspace workspace);
Tool make_edit_tool(Workspace workspace);
Tool make_list_dir_tool(Workspace workspace);

}  // namespace mini_agent::detail
