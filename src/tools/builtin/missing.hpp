// Helping a model that has named a file which does not exist.
#pragma once

#include <map>

#include "os/environment.hpp"
#include "workspace/workspace.hpp"

namespace mini_agent::detail {

// How much two names share at their starts and their ends. It is counted again with one mark for each run of
// bytes beyond ASCII, as those have forms that look the same.
static std::ptrdiff_t resemblance(std::string_view one, std::string_view other) {
    std::string a = to_lower(one.substr(0, one.find('/')));
    std::string b = to_lower(other);
    const auto shared = [&] {
        return (std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin()) +
               (std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin());
    };
    const std::ptrdiff_t exactly = shared();
    for (std::string* name : {&a, &b}) {
        std::replace_if(name->begin(), name->end(), std::not_fn(is_ascii), '/');
        name->erase(std::unique(name->begin(), name->end()), name->end());
    }
    return exactly + shared();
}

// A list of up to 20 of the names.
static std::string most_similar(const Strings& names, const std::string& wanted) {
    constexpr std::size_t max_shown = 20;
    std::multimap<double, std::string> ranked;
    for (const std::string& name : names)
        ranked.emplace(-static_cast<double>(resemblance(name, wanted)), name);
    Strings shown;
    for (const auto& [rank, name] : ranked) {
        if (shown.size() < max_shown) shown.push_back(mend_utf8(name));
    }
    if (names.size() > max_shown) shown.emplace_back("...");
    return join_with(shown, ", ");
}

static bool can_read(Workspace& workspace, const std::string& path, const CancelToken& cancel) {
    const auto nothing = [](std::string_view /*bytes*/) { return false; };
    return static_cast<bool>(workspace.read(workspace.resolve(path), nothing, cancel));
}

inline Result<Strings> names_in(Workspace& workspace, const std::string& folder, const CancelToken& cancel) {
    return workspace.list(workspace.resolve(folder), cancel);
}

// If `path` begins with a name that only a shell expands, such as ~, a sentence with the full path. Else "".
inline std::string unexpanded_hint(Workspace& workspace, const std::string& path, const CancelToken& cancel) {
    const auto exists = [&](const std::string& folder) {
        return !folder.empty() && names_in(workspace, folder, cancel);
    };
    // Git's bash on Windows, where such a path is not absolute, writes C:/ as /c/.
    const bool begins_like_drive = path.size() > 2 && path[0] == '/' && path[2] == '/';
    if (begins_like_drive && !to_path(path).is_absolute() && !exists(path.substr(0, 2)))
        return concat("Only bash knows this form, so give the drive: ", path.substr(1, 1), ":",
                      path.substr(2));
    const std::string first = path.substr(0, path.find_first_of("/\\"));
    const bool is_folder = first != path;
    std::string variable;
    if (is_folder && first.size() > 1 && contains("$%", first.substr(0, 1)))
        std::copy_if(first.begin(), first.end(), std::back_inserter(variable), is_name_char);
    const bool is_home = first == "~" || variable == "HOME" || variable == "USERPROFILE";
    const std::string value = is_home ? home_directory() : environment_variable(variable);
    const bool is_others_home = is_folder && starts_with(first, "~") && !exists(first);
    if (!is_home && !is_others_home && !to_path(value).is_absolute()) return "";
    return concat(first, " is not expanded here, so give the full path",
                  exists(value) ? concat(": ", value, path.substr(first.size())) : "");
}

// A sentence on what there is in place of the missing `path`, or "".
inline std::string what_is_near(Workspace& workspace, const std::string& path, const CancelToken& cancel) {
    if (std::string hint = unexpanded_hint(workspace, path, cancel); !hint.empty() || path.size() > 1024)
        return hint;
    // A model that does not know where it is makes up a folder, such as /repo.
    for (std::size_t slash = path.find('/'); to_path(path).has_root_directory() && slash < path.size();
         slash = path.find('/', slash + 1)) {
        const std::string rest = path.substr(slash + 1);
        if (rest.empty() || rest[0] == '/') continue;
        if (names_in(workspace, rest, cancel) || can_read(workspace, rest, cancel))
            return concat("The working directory has ", rest, ", so try that as the path");
    }
    for (fs::path missing = to_path(path); missing.has_relative_path(); missing = missing.parent_path()) {
        const std::string folder = missing.has_parent_path() ? to_text(missing.parent_path()) : ".";
        const auto names = names_in(workspace, folder, cancel);
        if (!names) continue;
        if (names->empty()) return concat("The folder ", folder, " is empty");
        return concat("The folder ", folder,
                      " holds, the most similar first: ", most_similar(*names, to_text(missing.filename())));
    }
    return "";
}

}  // namespace mini_agent::detail
