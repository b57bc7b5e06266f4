#include "tools/builtin/builtin.hpp"

#include "tools/builtin/shared.hpp"

namespace mini_agent {

Tool read_tool(std::filesystem::path directory) { return detail::make_read_tool({std::move(directory)}); }
Tool write_tool(std::filesystem::path directory) { return detail::make_write_tool({std::move(directory)}); }
Tool edit_tool(std::filesystem::path directory) { return detail::make_edit_tool({std::move(directory)}); }
Tool list_dir_tool(std::filesystem::path directory) {
    return detail::make_list_dir_tool({std::move(directory)});
}

Tools coding_tools(const std::filesystem::path& directory) {
    return {bash_tool(directory), read_tool(directory), write_tool(directory), edit_tool(directory)};
}

Tools confined_file_tools(const std::filesystem::path& directory) {
    const detail::Workspace workspace{directory, true};
    return {make_read_tool(workspace), make_write_tool(workspace), make_edit_tool(workspace),
            make_list_dir_tool(workspace)};
}

}  // namespace mini_agent
