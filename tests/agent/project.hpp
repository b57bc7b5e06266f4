// An agent with the coding tools on files in memory. Each prompt opens the session anew.
#pragma once

#include "../support/memory_workspace.hpp"

struct Project {
    ma::Agent& agent() {
        rig.emplace(
            [&](ma::AgentOptions& options) {
                options.tools = ma::coding_tools(workspace);
                options.undo = true;
                options.guard_writes = guards;
                options.compaction.keep_messages = 1;
                adjust(options);
            },
            store.open());
        return rig->agent;
    }

    // Runs the calls under one prompt, and gives the last result.
    ma::ToolCallEnd run(const std::vector<ma::Block>& calls, const std::string& prompt = "Go") {
        agent();
        for (const ma::Block& call : calls) rig->model->reply({call});
        rig->model->say("Done");
        REQUIRE(rig->agent.prompt(prompt));
        return rig->all<ma::ToolCallEnd>().back();
    }

    void compact() {
        agent();
        rig->model->say("SUM");
        REQUIRE(rig->agent.compact());
    }

    bool is_refused(const ma::Block& call) { return has(run({call}).output, "Nothing was written"); }

    static ma::Block read(int offset = 1) { return use("read", {{"path", "./f"}, {"offset", offset}}); }
    static ma::Block write(const std::string& content, const std::string& path = "f") {
        return use("write", {{"path", path}, {"content", content}});
    }
    static ma::Block edit(const std::string& from, const std::string& to) {
        return use("edit", {{"path", "f"}, {"old_text", from}, {"new_text", to}});
    }

    std::shared_ptr<MemoryWorkspace> workspace = std::make_shared<MemoryWorkspace>();
    std::string& file = workspace->files["/f"] = "one two\n";
    std::function<void(ma::AgentOptions&)> adjust = [](ma::AgentOptions&) {};
    bool guards = true;
    Lines store;
    std::optional<Rig> rig;
};
