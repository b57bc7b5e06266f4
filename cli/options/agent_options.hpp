// What the model is told of its job and its project.
#pragma once

#include "flags.hpp"

inline void add_prompt_and_context(ma::AgentOptions& options, const Flags& flags,
                                   const std::filesystem::path& folder) {
    if (!flags.system.empty())
        options.system_prompt = ma::default_system_prompt(options.tools) + flags.system;
    if (flags.context || flags.home_skills) {
        options.project_context = [folder, at_home = flags.home_skills](const ma::CancelToken& cancel) {
            const std::vector<ma::ContextSection> sections =
                ma::gather_project_context(folder, cancel, at_home);
            if (!sections.empty() && sections.back().name == "warnings") {
                for (const std::string& line : lines_of(sections.back().text)) warn(line);
            }
            return ma::render_project_context(sections);
        };
    }
    // A run that has paused sends the same requests as one that has not.
    if (flags.decides()) return;
    options.before_turn = [folder](ma::Turn& turn) {
        if (turn.number == 1) turn.add(ma::project_context_update(turn.session, folder));
    };
}
