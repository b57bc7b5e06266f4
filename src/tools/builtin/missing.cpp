// Helping a model that has named a file which does not exist.
#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

std::string what_is_near(const Workspace& workspace, const std::string& path) {
    constexpr std::size_t max_shown = 20;
    for (fs::path folder = fs::path(path).parent_path();; folder = folder.parent_path()) {
        const std::string name = folder.empty() ? "." : folder.string();
        if (const auto names = guarded([&] { return list_directory(workspace.locate(name), 1000); })) {
            std::string list;
            for (std::size_t i = 0; i < std::min(names->size(), max_shown); ++i)
                list += (i == 0 ? "" : ", ") + (*names)[i];
            if (names->size() > max_shown) list += ", ...";
            return std::string(". The folder ")
                .append(name)
                .append(list.empty() ? " is empty" : " holds: ")
                .append(list);
        }
        if (folder == folder.parent_path()) return "";
    }
}

}  // namespace mini_agent::detail
