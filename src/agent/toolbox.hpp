// The tools of a run: the agent's own, until before_turn chooses others.
#pragma once

#include "files/blake2b.hpp"
#include "session/entries.hpp"
#include "tools/validate.hpp"

namespace mini_agent::detail {

class Toolbox {
public:
    explicit Toolbox(const Tools& own) : own_(own), tools_(own), schemas_(own.schemas()) {}

    const Tools& tools() const { return tools_; }
    const std::vector<ToolSchema>& schemas() const { return schemas_; }
    // For ToolsEntry. It is "" while the model is offered the same as with the agent's own tools.
    const std::string& hash() const { return hash_; }

    // False if these are the tools already.
    bool change_to(Tools tools) {
        if (std::equal(tools.begin(), tools.end(), tools_.begin(), tools_.end(), is_same_tool)) return false;
        tools_ = std::move(tools);
        schemas_ = tools_.schemas();
        hash_ = hash_of(schemas_);
        if (hash_ == hash_of(own_.schemas())) hash_.clear();
        return true;
    }

    void save_into(Progress& progress) const {
        for (const Tool& tool : own_) {
            if (holds(tools_, tool)) continue;
            Strings& list = tools_.find(tool.name()) ? progress.replaced_tools : progress.removed_tools;
            list.push_back(tool.name());
        }
        progress.has_added_tools = any_of(tools_, [&](const Tool& tool) { return !holds(own_, tool); });
    }

    // As much as a session can tell of the tools that a run had when it paused.
    Tools own_tools_at(const Progress& progress) const {
        Tools tools = own_;
        for (const std::string& name : progress.removed_tools) tools.remove(name);
        return tools;
    }

    // A replacement may have been a guard, so the original must not come back in its place.
    Tools without_replaced_originals(Tools tools, const Progress& progress) const {
        for (const std::string& name : progress.replaced_tools) {
            const Tool* tool = tools.find(name);
            if (tool && holds(own_, *tool)) tools.remove(name);
        }
        return tools;
    }

    // Those of the built-in tools, and then those of sub-agents. The first is the run's own: that of write
    // and edit, if they are there. An undo has only the agent's own tools, so theirs count even if they are
    // removed.
    std::vector<std::shared_ptr<Workspace>> workspaces() const {
        std::vector<std::shared_ptr<Workspace>> found;
        add_workspaces(own_, found);
        add_workspaces(tools_, found);
        return found;
    }

private:
    static bool holds(const Tools& tools, const Tool& tool) {
        const Tool* found = tools.find(tool.name());
        return found && is_same_tool(*found, tool);
    }

    static std::string hash_of(const std::vector<ToolSchema>& schemas) {
        std::string text;
        for (const ToolSchema& tool : schemas)
            text += concat(tool.name, "\n", tool.description, dump_json(tool.input_schema),
                           dump_json(tool.extra));
        return Blake2b::hash(text);
    }

    template <class List>
    static void add_workspaces(const List& tools, std::vector<std::shared_ptr<Workspace>>& found) {
        for (const Effects effects : {Effects::records, Effects::anything, Effects::reads}) {
            for (const Tool& tool : tools) {
                if (tool.effects() != effects || !tool.workspace()) continue;
                const bool is_new = std::find(found.begin(), found.end(), tool.workspace()) == found.end();
                if (is_new) found.push_back(tool.workspace());
            }
        }
        for (const Tool& tool : tools) add_workspaces(sub_agent_tools_of(tool), found);
    }

    const Tools& own_;
    Tools tools_;
    std::vector<ToolSchema> schemas_;
    std::string hash_;
};

}  // namespace mini_agent::detail
