// Telling the model what has changed since its project context was saved.
#include "core/text.hpp"
#include "extras/rules_below.hpp"
#include "session/state.hpp"

namespace mini_agent {
namespace detail {

// The texts of the sections with this tag. They cannot hold the tag themselves.
static Strings saved_sections(std::string_view context, const std::string& tag) {
    Strings texts;
    const std::string closing = concat("\n</", tag, ">");
    for (std::size_t end = context.find(closing); end != npos; end = context.find(closing, end + 1)) {
        const std::size_t opening = context.rfind("\n<" + tag, end) + 1;
        const std::size_t begin = std::min(context.find('\n', opening) + 1, end);
        texts.push_back(replace_all(context.substr(begin, end - begin), "&lt;", "<"));
    }
    return texts;
}

// "" if `saved` is still true.
static std::string project_changes(const std::string& saved, const std::string& saved_directory,
                                   ProjectFiles& project) {
    std::string changes;
    if (to_text(project.here()) != saved_directory)
        changes += concat("\nThe working directory is now ", to_text(project.here()), ", and no longer ",
                          saved_directory, ".");
    const std::string below = rules_below(project, {});
    const auto is_new = [&](std::string_view line) { return !contains(saved, concat("\n", line, "\n")); };
    if (!below.empty() && any_of(split(below, "\n"), is_new))
        changes += "\nThere are new rule files. " + below;
    const std::vector<ContextSection> rules = project.rules();
    const Strings saved_rules = saved_sections(saved, "rules");
    const auto same = [](const ContextSection& now, const std::string& then) {
        return replace_all(now.text, "&lt;", "<") == then;
    };
    if (std::equal(rules.begin(), rules.end(), saved_rules.begin(), saved_rules.end(), same)) return changes;
    if (rules.empty()) return changes + "\nThe rule files are gone, so their rules no longer apply.";
    return concat(changes, "\nThe rule files have changed. These take the place of all earlier ones:\n",
                  render_project_context(rules));
}

}  // namespace detail

std::string project_context_update(const Session& session, const Path& directory) {
    using namespace detail;
    Log& log = log_of(session);
    const std::string saved = log.tree()->project_context().value_or("");
    const std::vector<std::string> facts = saved_sections(saved, "environment");
    if (facts.empty() || !starts_with(facts[0], directory_label)) return "";
    const std::string saved_directory =
        facts[0].substr(0, facts[0].find('\n')).substr(directory_label.size());

    const std::optional<fs::path> real = real_path(directory);
    if (!real) return "";
    ProjectFiles project(*real);
    const std::string changes = project_changes(saved, saved_directory, project);
    std::string note = mend_utf8(
        changes.empty()
            ? "[Project update] The working directory and the rules are again those of the system prompt."
            : "[Project update] The project context of the system prompt holds, except for this:" + changes);
    Access::state(session).project_note.expect(note);
    const std::string last_note = log.tree()->branch().facts().project_note;
    const bool model_knows = last_note.empty() ? changes.empty() : note == last_note;
    if (model_knows) return "";
    if (!project.warnings().empty()) log.warn(one_line(project.warnings()));
    return note;
}

}  // namespace mini_agent
