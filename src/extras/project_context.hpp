// What a model should know about a project. The default agent does not gather it.
#pragma once

#include <string>
#include <vector>

#include "os/cancel.hpp"
#include "os/path.hpp"
#include "session/session.hpp"

namespace mini_agent {

struct ContextSection {
    // Its tag: "rules", "rules_below", "memory", "skills", "readme", "git", "tree", "environment" or
    // "warnings".
    std::string name{};
    std::string text{};
    std::string source{};  // the file that it comes from, if it is one
};

// Collects the rule files, git status and other facts of the project in `directory`, or in the working
// directory if that is empty. It never fails: a file that cannot be read, or is a link out of the project,
// gets a line in the section "warnings". Its size and time are bounded, and it runs nothing that the
// repository configures. With `home_skills`, it also lists the skills in the home folder.
std::vector<ContextSection> gather_project_context(const Path& directory = {}, const CancelToken& cancel = {},
                                                   bool home_skills = false);

// Puts each section into a tag, and joins them for AgentOptions::project_context. A section's text is escaped
// so that it cannot close a tag.
std::string render_project_context(const std::vector<ContextSection>& sections);

// Gives a note for the model if the directory, the date, the git branch, the rule files or the skills differ
// from the project context that the session has saved. Pass it to Turn::add(). It is "" if nothing has
// changed, if the model has already been told, or if `cancel` is cancelled.
std::string project_context_update(const Session& session, const Path& directory = {},
                                   const CancelToken& cancel = {}, bool home_skills = false);

}  // namespace mini_agent
