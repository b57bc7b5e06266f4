// Asking git what it ignores. Where it cannot tell, as without a repository, nothing is ignored, so a failure
// only makes the journal watch more.
#pragma once

#include <map>
#include <set>

#include "files/names.hpp"
#include "workspace/git.hpp"

namespace mini_agent::detail {

static constexpr GitBounds bounds_for_ignored = {std::chrono::seconds(30), std::size_t{64} << 20};

// The top of the repository that holds the folder, if there is one.
static std::optional<fs::path> repository_of(fs::path folder) {
    while (!file_id(folder / ".git")) {
        if (!folder.has_relative_path()) return std::nullopt;
        folder = folder.parent_path();
    }
    return folder;
}

// The ignored folders below `folder`, relative to that. A folder with a tracked file in it is not among them,
// and nor is one that only happens to hold ignored files. It does not look into other repositories.
inline std::set<std::string> ignored_folders(const fs::path& folder, const CancelToken& cancel) {
    const std::optional<fs::path> top = repository_of(folder);
    if (!top) return {};
    const Result<std::string> status = guarded([&] {
        Strings arguments = filters_turned_off(folder, cancel);
        arguments.insert(arguments.end(),
                         {"status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all",
                          "--untracked-files=normal", "--ignored=matching", "."});
        return run_git(folder, arguments, 0, cancel, bounds_for_ignored);
    });
    fail_if_cancelled(cancel);
    if (!status) return {};

    // Git names them from the top, as in "!! app/build/".
    const std::string way_down = *top == folder ? "" : name_in_folder(to_text(folder), to_text(*top)) + "/";
    const std::string start = "!! " + way_down;
    std::set<std::string> names;
    for (const std::string_view line : split(*status, std::string_view("\0", 1))) {
        const bool is_folder_below =
            starts_with(line, start) && line.size() > start.size() && line.back() == '/';
        if (is_folder_below) names.emplace(line.substr(start.size(), line.size() - start.size() - 1));
    }
    return names;
}

// Those of the names in `folder` that git ignores. They need not exist, and may be in other repositories.
inline std::set<std::string> ignored_among(const std::set<std::string>& names, const fs::path& folder,
                                           const CancelToken& cancel) {
    // Each is asked about in the top of its own repository. Git repeats the words that it was given.
    std::map<fs::path, std::map<std::string, std::string>> names_by_word;
    for (const std::string& name : names) {
        const fs::path path = resolve(folder, to_path(name));
        const std::optional<fs::path> top = repository_of(path.parent_path());
        if (top) names_by_word[*top]["./" + name_in_folder(to_text(path), to_text(*top))] = name;
    }

    std::set<std::string> ignored;
    for (const auto& repository : names_by_word) {
        const std::map<std::string, std::string>& words = repository.second;
        for (auto word = words.begin(); word != words.end();) {
            constexpr std::size_t max_command_line = 16000;
            Strings arguments = {"check-ignore"};
            for (std::size_t size = 0; word != words.end() && size < max_command_line; ++word)
                size += arguments.emplace_back(word->first).size() + 3;
            const Result<std::string> lines =
                guarded([&] { return run_git(repository.first, arguments, 1, cancel, bounds_for_ignored); });
            fail_if_cancelled(cancel);
            if (!lines) continue;
            for (const std::string_view line : split(*lines, "\n")) {
                const auto found = words.find(std::string(line));
                if (found != words.end()) ignored.insert(found->second);
            }
        }
    }
    return ignored;
}

}  // namespace mini_agent::detail
