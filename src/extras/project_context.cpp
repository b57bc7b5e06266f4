// Gathering and rendering the project context.

#include "extras/project_context.hpp"

#include "extras/rules_below.hpp"
#include "extras/skills.hpp"

namespace mini_agent {
namespace detail {

// Two levels, without hidden entries. A crowded folder gives way to its neighbours.
static std::string tree_outline(const ProjectFiles& project, const fs::path& directory,
                                const std::string& indent) {
    const std::size_t limit = indent.empty() ? 60 : 12;
    std::string outline;
    std::size_t shown = 0;
    for (const std::string& name : project.names_in(directory)) {
        if (name.front() == '.') continue;
        if (++shown > limit) return outline.append(indent).append("...\n");
        outline.append(indent).append(one_line(name)).append("\n");
        if (indent.empty() && name.back() == '/' && !is_generated(name))
            outline += tree_outline(project, directory / to_path(name), "  ");
    }
    return outline;
}

// The opening, without badges. It says what the project is, and the model can read the rest.
static ContextSection readme_opening(ProjectFiles& project) {
    constexpr std::size_t limit = 1024;
    ContextSection readme = project.first_file(
        "readme", {"README.md", "README", "README.rst", "README.txt", "readme.md", "Readme.md"}, 16384);
    if (readme.text.size() <= limit) return readme;
    std::string text;
    for (const std::string_view line : split(readme.text, "\n")) {
        if (!contains(line, "![") && !contains(line, "<img")) text.append(line).push_back('\n');
    }
    readme.text = bounded(text, limit);
    return readme;
}

static std::string environment_facts(const fs::path& directory) {
    return concat(directory_label, to_text(directory), "\nPlatform: ", platform_name(), "\n", date_label,
                  today());
}

static std::string tag_for(const ContextSection& section) {
    return legal_name(section.name.empty() ? "section" : section.name);
}

// Turns the "<" of each of our tags, opening or closing and however it is spelled, into "&lt;".
static std::string defuse_tags(std::string_view text, const Strings& tags) {
    const std::string lower = to_lower(text);
    std::string safe;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const auto is_here = [&](const std::string& tag) {
            const std::size_t name = std::min(lower.find_first_not_of("/ \t\r\n", i + 1), lower.size());
            return lower.compare(name, tag.size(), tag) == 0 && !is_name_char(lower[name + tag.size()]);
        };
        safe += text[i] == '<' && any_of(tags, is_here) ? "&lt;" : text.substr(i, 1);
    }
    return safe;
}

}  // namespace detail

std::vector<ContextSection> gather_project_context(const Path& directory, const CancelToken& cancel,
                                                   bool home_skills) {
    using namespace detail;
    const std::optional<fs::path> real = real_path(directory);
    if (!real) return {};
    const fs::path& here = *real;
    ProjectFiles project(here);
    std::vector<ContextSection> sections = project.rules();
    const auto add = [&](ContextSection section) {
        if (!is_blank(section.text)) sections.push_back(std::move(section));
    };
    add({"rules_below", rules_below(project, cancel)});
    add(project.first_file("memory", {"MEMORY.md"}, 16384));
    const Strings skills = find_skills(project, home_skills, cancel);
    if (!skills.empty()) add({"skills", concat(advice_on_skills, "\n", join_with(skills, "\n"))});
    add(readme_opening(project));
    if (file_id(project.root() / ".git")) add({"git", bounded(git_status(here, cancel), 4096)});
    add({"tree", bounded(tree_outline(project, here, ""), 8192)});
    add({"environment", bounded(environment_facts(here), 8192)});
    add({"warnings", bounded(project.warnings(), 4096)});
    return sections;
}

std::string render_project_context(const std::vector<ContextSection>& sections) {
    using namespace detail;
    std::vector<std::string> tags = {"project_context"};
    for (const ContextSection& section : sections) tags.push_back(to_lower(tag_for(section)));
    std::string text = "<project_context>\n";
    for (const ContextSection& section : sections) {
        const std::string tag = tag_for(section);
        std::string source = one_line(section.source);
        std::replace_if(
            source.begin(), source.end(), [](char c) { return c == '"' || c == '<' || c == '>'; }, '?');
        text += concat("<", tag, source.empty() ? "" : " source=\"" + source + "\"", ">\n",
                       defuse_tags(section.text, tags), "\n</", tag, ">\n");
    }
    return text + "</project_context>";
}

}  // namespace mini_agent
