// Finding a file without ever leaving a folder.

#include <algorithm>

#include "core/failure.hpp"
#include "core/shared.hpp"
#include "os/posix/system.hpp"

namespace mini_agent::detail {

// The rest of an absolute path that begins with `root`, by either of its names.
static std::optional<fs::path> below_root(const fs::path& root, const fs::path& path) {
    std::error_code error;
    for (const fs::path& name :
         {fs::canonical(root, error), (fs::absolute(root, error) / "x").lexically_normal().parent_path()}) {
        auto [left, rest] = std::mismatch(name.begin(), name.end(), path.begin(), path.end());
        if (name.empty() || left != name.end()) continue;
        fs::path below;
        for (; rest != path.end(); ++rest) below /= *rest;
        return below;
    }
    return std::nullopt;
}

Location locate_beneath(const fs::path& root, const fs::path& path, bool make_folders) {
    const std::string action = "Cannot reach " + path.string();
    const auto refuse = [&] {
        fail(ErrorKind::file, action, ": it is outside the folder that the tools are held to");
    };
    std::vector<std::shared_ptr<const Handle>> folders = {
        new_shared<Handle>(open_at(root, O_RDONLY | O_DIRECTORY))};
    if (!*folders.back()) fail_errno(action);
    std::vector<fs::path> steps;  // the next is the last
    const auto go_on_with = [&](fs::path way) {
        if (way.is_absolute()) {
            const std::optional<fs::path> below = below_root(root, way);
            if (!below) refuse();
            way = *below;
            folders.resize(1);
        }
        for (auto step = way.end(); step != way.begin();) steps.push_back(*--step);
    };

    go_on_with(path);
    Location here(path);
    for (int links = 0; !steps.empty();) {
        here.folder = folders.back();
        here.name = steps.back();
        steps.pop_back();
        char target[4096];
        if (here.name == "..") {
            if (folders.size() == 1) refuse();
            folders.pop_back();
        } else if (here.name.empty() || here.name == ".") {
            continue;
        } else if (const ssize_t size =
                       ::readlinkat(folder_of(here), here.name.c_str(), target, sizeof target);
                   size > 0) {
            if (++links > 40) fail_errno(action, ELOOP);
            go_on_with(std::string(target, static_cast<std::size_t>(size)));
        } else if (steps.empty()) {
            return here;
        } else {
            const bool ends_in_a_file =
                !steps.front().empty() && std::count(steps.begin(), steps.end(), "..") == 0;
            if (make_folders && ends_in_a_file) ::mkdirat(folder_of(here), here.name.c_str(), 0777);
            folders.push_back(new_shared<Handle>(open_at(here, O_RDONLY | O_DIRECTORY)));
            if (!*folders.back()) fail_errno(action);
        }
    }
    here.folder = folders.back();
    here.name = ".";
    return here;
}

}  // namespace mini_agent::detail
