#include "core/blocks.hpp"
#include "core/text.hpp"
#include "tools/builtin/builtin.hpp"

namespace mini_agent {

std::string default_system_prompt(const Tools& tools) {
    std::string prompt = "You are a coding assistant. You help the user by working on their project.\n";
    if (tools.begin() != tools.end()) prompt += "Tools:\n";
    for (const Tool& tool : tools) {
        if (detail::is_loaded_on_demand(tool.schema())) continue;
        const std::string description = detail::one_line(tool.schema().description);
        prompt += "- " + tool.name() + ": " + description.substr(0, description.find(". ")) + "\n";
    }
    prompt += "Guidelines:\n";
    if (tools.find("bash")) prompt += "- Use bash to list and search files.\n";
    if (tools.find("read") && tools.find("edit")) prompt += "- Read a file before you edit it.\n";
    if (tools.find("edit") && tools.find("write"))
        prompt += "- Use edit for small changes, and write for whole files.\n";
    if (tools.find("bash")) prompt += "- After a change to code, check it by running it or its tests.\n";
    if (tools.find("bash") || tools.find("write") || tools.find("edit"))
        prompt += "- Never revert or discard the user's uncommitted changes.\n";
    return prompt + "- Be brief.";
}

}  // namespace mini_agent
