// Telling the model what has changed since its project context was saved.
//
// The saved text stays as it is, for the sake of the prompt cache. A note says all that differs from it, so
// the newest note is the only one that a summary has to carry. The git status and the tree are not compared,
// as the model's own work changes them all the time.
#include "core/text.hpp"
#include "extras/rules_below.hpp"
#include "extras/skills.hpp"
#include "session/state.hpp"

namespace mini_agent {
namespace detail {

// What render_project_context() has made, read back.
class SavedContext {
public:
    explicit SavedContext(std::string text) : text_(std::move(text)) {}

    // The texts of the sections with this tag. They cannot hold the tag themselves.
    Strings sections(const std::string& tag) const {
        Strings texts;
        const std::string closing = concat("\n</", tag, ">");
        for (std::size_t end = text_.find(closing); end != npos; end = text_.find(closing, end + 1)) {
            const std::size_t opening = text_.rfind("\n<" + tag, end) + 1;
            const std::size_t begin = std::min(text_.find('\n', opening) + 1, end);
            texts.push_back(unescaped(text_.substr(begin, end - begin)));
        }
        return texts;
    }

    Strings lines_in(const std::string& tag) const {
        Strings lines;
        for (const std::string& section : sections(tag)) {
            for (const std::string_view line : split(section, "\n")) lines.emplace_back(line);
        }
        return lines;
    }

    // The rest of the section's first line that begins with the label, or "".
    std::string value_in(const std::string& tag, std::string_view label) const {
        for (const std::string& line : lines_in(tag)) {
            if (starts_with(line, label)) return line.substr(label.size());
        }
        return "";
    }

    // A text is compared in this form, as rendering escapes some of its tags.
    static std::string unescaped(std::string_view text) { return replace_all(text, "&lt;", "<"); }

private:
    std::string text_;
};

// Those of `lines` that `others` lacks.
static Strings lines_not_in(Strings lines, const Strings& others) {
    std::set<std::string> known;
    for (const std::string& line : others) known.insert(SavedContext::unescaped(line));
    remove_where(lines,
                 [&](const std::string& line) { return known.count(SavedContext::unescaped(line)) != 0; });
    return lines;
}

// Each of the next functions gives lines for the model, or "" if the saved context is still true.

static std::string change_of_fact(const char* what, const std::string& before, const std::string& now) {
    if (before.empty() || now.empty() || before == now) return "";
    return concat("\n", what, " is now ", now, ", and no longer ", before, ".");
}

static std::string change_of_branch(const SavedContext& saved, const ProjectFiles& project,
                                    const CancelToken& cancel) {
    if (saved.sections("git").empty()) return "";
    const std::string before = branch_in_status(saved.value_in("git", "## "));
    const std::string change = change_of_fact("The git branch", before, git_branch(project.here(), cancel));
    return change.empty() ? "" : change + " The git status of the system prompt is out of date.";
}

static std::string change_of_rules_below(const SavedContext& saved, ProjectFiles& project,
                                         const CancelToken& cancel) {
    const std::string below = rules_below(project, cancel);
    if (below.empty()) return "";
    const std::vector<std::string_view> lines = split(below, "\n");
    const bool has_new_file =
        !lines_not_in({lines.begin(), lines.end()}, saved.lines_in("rules_below")).empty();
    return has_new_file ? "\nThere are new rule files. " + below : "";
}

static std::string change_of_rules(const SavedContext& saved, ProjectFiles& project) {
    const std::vector<ContextSection> rules = project.rules();
    Strings texts;
    for (const ContextSection& section : rules) texts.push_back(SavedContext::unescaped(section.text));
    if (texts == saved.sections("rules")) return "";
    if (rules.empty()) return "\nThe rule files are gone, so their rules no longer apply.";
    return concat("\nThe rule files have changed. These take the place of all earlier ones:\n",
                  render_project_context(rules));
}

static std::string change_of_skills(const SavedContext& saved, ProjectFiles& project, bool at_home,
                                    const CancelToken& cancel) {
    Strings before = saved.lines_in("skills");
    remove_where(before, [](const std::string& line) { return !starts_with(line, "- "); });
    const Strings now = find_skills(project, at_home, cancel);
    Strings gone = lines_not_in(before, now);
    // The saved context may have the skills of the home folder, although this caller does not ask for them.
    if (!gone.empty() && !at_home) {
        ProjectFiles without_warnings(project.here());
        gone = lines_not_in(gone, find_skills(without_warnings, true, cancel));
    }
    const Strings added = lines_not_in(now, before);

    std::string change;
    if (!gone.empty())
        change += "\nThese entries in the list of skills no longer hold:\n" + join_with(gone, "\n");
    if (!added.empty())
        change += concat("\nThese skills are new or have changed. ", advice_on_skills, "\n",
                         join_with(added, "\n"));
    return change;
}

static std::string project_note_for(const std::string& changes) {
    if (changes.empty()) return "[Project update] The project context is again that of the system prompt.";
    return mend_utf8("[Project update] The project context of the system prompt holds, except for this:" +
                     changes);
}

}  // namespace detail

std::string project_context_update(const Session& session, const Path& directory, const CancelToken& cancel,
                                   bool home_skills) {
    using namespace detail;
    StateOf<Session>& state = Access::state(session);
    const SavedContext saved(state.log.tree()->project_context().value_or(""));
    const std::string saved_directory = saved.value_in("environment", directory_label);
    const std::optional<fs::path> real = real_path(directory);
    if (saved_directory.empty() || !real) return "";
    std::string changes = change_of_fact("The working directory", saved_directory, mend_utf8(to_text(*real)));
    if (changes.empty() && state.has_fresh_project_context) return "";

    ProjectFiles project(*real);
    changes += change_of_fact("The date", saved.value_in("environment", date_label), today());
    changes += change_of_branch(saved, project, cancel);
    changes += change_of_skills(saved, project, home_skills, cancel);
    changes += change_of_rules_below(saved, project, cancel);
    changes += change_of_rules(saved, project);
    if (cancel.cancelled()) return "";  // a search that was cut short would report files as gone

    std::string note = project_note_for(changes);
    state.project_note.expect(note);
    const std::string last_note = state.log.tree()->branch().facts().project_note;
    const bool model_knows = last_note.empty() ? changes.empty() : note == last_note;
    if (model_knows) return "";
    if (!project.warnings().empty()) state.log.warn(one_line(project.warnings()));
    return note;
}

}  // namespace mini_agent
