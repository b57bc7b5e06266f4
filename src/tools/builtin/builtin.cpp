#include "tools/builtin/builtin.hpp"

#include "core/shared.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent {

Tool bash_tool(Path directory, BashOptions options) {
    const WorkspaceOptions local{false, std::move(options.environment), std::move(options.launcher),
                                 std::move(options.shell)};
    return detail::make_bash_tool(local_workspace(std::move(directory), local), options.timeout);
}

Tool read_tool(Path directory) { return detail::make_read_tool(local_workspace(std::move(directory))); }
Tool write_tool(Path directory) { return detail::make_write_tool(local_workspace(std::move(directory))); }
Tool edit_tool(Path directory) { return detail::make_edit_tool(local_workspace(std::move(directory))); }
Tool list_dir_tool(Path directory) {
    return detail::make_list_dir_tool(local_workspace(std::move(directory)));
}
Tools coding_tools(const Path& directory) { return coding_tools(local_workspace(directory)); }

Tools workspace_tools(const std::shared_ptr<Workspace>& workspace, std::chrono::milliseconds timeout) {
    using namespace detail;
    const auto given = workspace ? workspace : detail::new_shared<Workspace>();
    return {make_bash_tool(given, timeout), make_read_tool(given), make_write_tool(given),
            make_edit_tool(given), make_list_dir_tool(given)};
}

Tools confined_file_tools(const Path& directory) {
    Tools tools = workspace_tools(local_workspace(directory, {true}));
    tools.remove("bash");
    return tools;
}

}  // namespace mini_agent
