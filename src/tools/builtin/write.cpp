#include "core/json.hpp"
#include "tools/builtin/builtin.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent {
namespace detail {

struct WriteArgs {
    std::string path;
    std::string content;

    void describe(Params& p) {
        p.required("path", path, path_help);
        p.required("content", content, "The whole content of the file");
    }
};

static ToolResult write_file(const fs::path& directory, const WriteArgs& args) {
    const bool created = replace_file(resolve_path(directory, args.path), args.content);
    ToolResult result("Wrote " + std::to_string(args.content.size()) + " bytes to " + args.path);
    result.details = make_object("path", args.path, "bytes_written", args.content.size(), "created", created);
    return result;
}

}  // namespace detail

Tool write_tool(std::filesystem::path directory) {
    return {"write", "Create or replace a whole file. Makes missing parent folders.",
            [base = std::move(directory)](const detail::WriteArgs& args) {
                return detail::write_file(base, args);
            }};
}

}  // namespace mini_agent
