// Finding the rule files in the folders below the working one.
#pragma once

#include <set>

#include "extras/project_files.hpp"
#include "workspace/git.hpp"

namespace mini_agent::detail {

inline bool is_generated(const std::string& name) {
    return is_one_of(name, {"node_modules/", "build/", "target/", "__pycache__/"});
}

// They are named, so that the model reads only those that it needs. Git knows those of a tree of any size,
// and a search of 2,000 folders adds those that are ignored or in another repository.
inline std::string rules_below(ProjectFiles& project, const CancelToken& cancel) {
    const auto listed = guarded([&] {
        if (!file_id(project.root() / ".git")) fail(ErrorKind::other, "no repository");
        return run_git(project.here(),
                       {"ls-files", "-zco", "--exclude-standard", "*/AGENTS.md", "*/CLAUDE.md"}, 0, cancel);
    });
    std::string paths = listed ? *listed : "";
    Strings folders = {""};
    for (std::size_t i = 0; i < std::min<std::size_t>(folders.size(), 2000) && !cancel.cancelled(); ++i) {
        for (const std::string& name : project.names_in(project.here() / to_path(folders[i]))) {
            if (i > 0 && is_one_of(name, {"AGENTS.md", "CLAUDE.md"})) paths += folders[i] + name + '\0';
            if (name.back() == '/' && name[0] != '.' && !is_generated(name))
                folders.push_back(folders[i] + name);
        }
    }
    std::string text;
    std::set<std::string> seen = {"", ".claude/CLAUDE.md"};  // that one is among the project's own rules
    for (const std::string_view path : split(paths, std::string_view("\0", 1))) {
        if (seen.emplace(path).second && !project.text_of(project.here() / to_path(path), 100).empty())
            text += "\n" + one_line(path);
    }
    const bool was_search_cut_short = !listed && folders.size() > 2000;
    if (text.size() > 16000 || was_search_cut_short)
        project.warn(project.here(), "may have more rule files below it than are named");
    const char* advice =
        "Before you work in the folder of one of these, or below it, read it. The nearest has the last word.";
    return text.empty() ? "" : bounded(advice + text, 16384);
}

}  // namespace mini_agent::detail
