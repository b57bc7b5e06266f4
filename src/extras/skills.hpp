// Finding the skills of a project, and listing them for the model.
#pragma once

#include <map>
#include <set>

#include "extras/front_matter.hpp"
#include "extras/project_files.hpp"
#include "os/environment.hpp"

namespace mini_agent::detail {

inline constexpr const char* advice_on_skills =
    "If the task matches one of these skills, read its file before you begin, and follow it. "
    "Relative paths in that file start at its folder.";

// Of skills with one name, the first that it comes to counts.
class SkillFinder {
public:
    explicit SkillFinder(const CancelToken& cancel) : cancel_(cancel) {}

    // A skill is a folder with a SKILL.md. Any other folder is a category, which may have `levels` below it.
    void search(ProjectFiles& files, const fs::path& folder, int levels = 3) {
        for (const std::string& name : files.names_in(folder)) {
            if (name.front() == '.' || cancel_.cancelled()) continue;
            if (++entries_seen_ == max_entries) files.warn(folder, "may have more skills than are listed");
            if (entries_seen_ >= max_entries) return;
            const fs::path path = (folder / to_path(name) / "SKILL.md").make_preferred();
            if (file_id(path)) {
                take(files, path);
            } else if (levels > 1) {
                search(files, path.parent_path(), levels - 1);
            }
        }
    }

    // One for each skill, with its name, its description and its path.
    const Strings& lines() const { return lines_; }

private:
    static constexpr std::size_t max_entries = 5000;
    static constexpr std::size_t max_characters = 80000;

    struct Found {
        fs::path path;
        std::string description;
    };

    static std::string without_comment(const std::string& value) { return value.substr(0, value.find(" #")); }

    // In doubt it is not for the model, as such a skill may deploy or delete.
    static bool is_for_user_alone(const std::string& text) {
        const std::string value =
            to_lower(without_comment(front_matter_field(text, "disable-model-invocation")));
        return !is_one_of(value, {"", "false", "no", "off"});
    }

    void take(ProjectFiles& files, const fs::path& path) {
        const bool is_new_file = real_paths_.insert(to_text(real_path(path).value_or(path))).second;
        const std::string text = is_new_file ? files.text_of(path, 16384) : "";
        if (text.empty()) return;
        std::string name(first_chars(without_comment(front_matter_field(text, "name")), 64));
        if (name.empty()) name = to_text(path.parent_path().filename());
        const std::string description(first_chars(front_matter_field(text, "description"), 1024));

        const auto [first, is_new_name] = by_name_.emplace(name, Found{path, description});
        // People keep a copy of a skill for each agent, and that is no cause for a warning.
        if (!is_new_name && first->second.description != description)
            files.warn(path, concat("is left out: ", to_text(first->second.path), " has the same name"));
        if (!is_new_name || is_for_user_alone(text)) return;
        if (description.empty()) return files.warn(path, "is left out: it has no description");
        if (characters_ > max_characters)
            return files.warn(path, "is left out: there is no room for more skills");
        lines_.push_back(mend_utf8(concat("- ", name, ": ", description, " (", to_text(path), ")")));
        for (std::string_view rest = lines_.back(); !rest.empty(); pop_char(rest)) ++characters_;
    }

    const CancelToken cancel_;
    std::set<std::string> real_paths_;
    std::map<std::string, Found> by_name_;
    Strings lines_;
    std::size_t entries_seen_ = 0;
    std::size_t characters_ = 0;
};

// From the working folder up to the repository's root, and then perhaps in the home folder.
inline Strings find_skills(ProjectFiles& project, bool at_home, const CancelToken& cancel) {
    SkillFinder finder(cancel);
    const std::optional<fs::path> home = real_path(to_path(home_directory() + "/"));
    for (auto folder = project.folders().rbegin(); folder != project.folders().rend(); ++folder) {
        // A repository of dotfiles makes the home folder the root of every folder in it.
        if (*folder == home && *folder != project.here()) continue;
        for (const char* place : {"skills", ".agents/skills", ".claude/skills"})
            finder.search(project, *folder / place);
    }
    if (at_home && home) {
        ProjectFiles own = ProjectFiles::of_home(*home);
        for (const char* place : {".agents/skills", ".claude/skills"}) finder.search(own, *home / place);
        project.take_warnings_of(own);
    }
    return finder.lines();
}

}  // namespace mini_agent::detail
