#include "core/json.hpp"
#include "core/text.hpp"
#include "tools/builtin/target.hpp"

namespace mini_agent::detail {

struct ListDirArgs {
    std::string path = ".";

    void describe(Params& p) { p.optional("path", path, path_help); }
};

static ToolResult list_dir(Workspace& workspace, const ListDirArgs& args, const ToolContext& context) {
    constexpr std::size_t max_scanned = 100000;
    const std::string path = args.path.empty() ? "." : args.path;
    const Target target(workspace, path, context);
    const Strings names = target.require(workspace.list(target.path, context.cancel));
    std::string text;
    std::size_t shown = 0;
    for (; shown < std::min(names.size(), max_output_lines); ++shown) {
        const std::string row = "\n" + mend_utf8(replace_all(names[shown], "\n", "\\n"));
        if (text.size() + row.size() > max_output_bytes) break;
        text += row;
    }
    const std::string total = concat(names.size(), names.size() == max_scanned ? " or more" : "");
    if (shown < names.size()) text += concat("\n[truncated: showing ", shown, " of ", total, " entries]");
    ToolResult result(concat("Directory: ", path, " (", total, " entries)", text));
    result.details =
        make_object("path", path, "total_entries", names.size(), "truncated", shown < names.size());
    return result;
}

Tool make_list_dir_tool(const Place& place) {
    return built_in({"list_dir", "List the entries of a folder. Names of folders end with a slash.",
                     [place](const ListDirArgs& args, const ToolContext& context) {
                         return list_dir(*place, args, context);
                     }},
                    place, Effects::reads);
}

}  // namespace mini_agent::detail
