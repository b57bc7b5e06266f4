#include "core/json.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

struct WriteArgs {
    std::string path;
    std::string content;

    void describe(Params& p) {
        p.required("path", path, path_help);
        p.required("content", content, "The whole content of the file");
    }
};

static ToolResult write_file(const Workspace& workspace, const WriteArgs& args) {
    const bool created = replace_file(workspace.locate(args.path, true), args.content);
    ToolResult result("Wrote " + std::to_string(args.content.size()) + " bytes to " + args.path);
    result.details = make_object("path", args.path, "bytes_written", args.content.size(), "created", created);
    return result;
}

Tool make_write_tool(Workspace workspace) {
    return {"write", "Create or replace a whole file. Makes missing parent folders.",
            [base = std::move(workspace)](const WriteArgs& args) { return write_file(base, args); }};
}

}  // namespace mini_agent::detail
