#include "tools/builtin/builtin.hpp"

#include "tools/builtin/shared.hpp"

namespace mini_agent {

template <class Make, class... Options>
static Tool working_in(const detail::Workspace& workspace, Make make, Options... options) {
    return detail::with_folder(make(workspace, std::move(options)...), [workspace] {
        return detail::to_text(detail::real_path(workspace.directory()).value_or(workspace.directory()));
    });
}

Tool bash_tool(Path directory, BashOptions options) {
    return working_in(detail::Workspace(std::move(directory)), detail::make_bash_tool, std::move(options));
}

Tool read_tool(Path directory) {
    return working_in(detail::Workspace(std::move(directory)), detail::make_read_tool);
}
Tool write_tool(Path directory) {
    return working_in(detail::Workspace(std::move(directory)), detail::make_write_tool);
}
Tool edit_tool(Path directory) {
    return working_in(detail::Workspace(std::move(directory)), detail::make_edit_tool);
}
Tool list_dir_tool(Path directory) {
    return working_in(detail::Workspace(std::move(directory)), detail::make_list_dir_tool);
}

Tools coding_tools(const Path& directory) {
    const detail::Workspace workspace(directory);
    return {working_in(workspace, detail::make_bash_tool, BashOptions()),
            working_in(workspace, detail::make_read_tool), working_in(workspace, detail::make_write_tool),
            working_in(workspace, detail::make_edit_tool)};
}

Tools confined_file_tools(const Path& directory) {
    const detail::Workspace workspace(directory, true);
    return {working_in(workspace, detail::make_read_tool), working_in(workspace, detail::make_write_tool),
            working_in(workspace, detail::make_edit_tool), working_in(workspace, detail::make_list_dir_tool)};
}

}  // namespace mini_agent
