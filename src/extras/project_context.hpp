// What a model should know about a project. The default agent does not gather it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "os/cancel.hpp"

namespace mini_agent {

struct ContextSection {
    std::string name{};  // its tag: "rules", "memory", "skills", "readme", "git", "tree" or "environment"
    std::string text{};
    std::string source{};  // the file that it comes from, if it is one
};

// What a model should know about the project in `directory` (empty: the working directory). What is missing
// or unreadable is left out. It is bounded in size and time, and runs nothing that the repository configures.
std::vector<ContextSection> gather_project_context(const std::filesystem::path& directory = {},
                                                   const CancelToken& cancel = {});

// The sections in tags, for AgentOptions::project_context. No section's text can close a tag.
std::string render_project_context(const std::vector<ContextSection>& sections);

}  // namespace mini_agent
