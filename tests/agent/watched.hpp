// An agent with undo in a real folder. Each step opens the session anew.
#pragma once

#include "../support/tree.hpp"

struct Watched {
    Watched() { fs::create_directory(project); }

    ma::Agent& agent() {
        rig.reset();
        rig.emplace(
            [&](ma::AgentOptions& options) {
                options.tools = ma::coding_tools(project);
                options.tools.add(ma::Tool("work", "", [&] {
                    work();
                    return "Done";
                }));
                options.undo = true;
                options.guard_writes = false;
                options.journal = journal;
            },
            session_file.empty() ? store.open() : must(ma::Session::open(session_file)));
        return rig->agent;
    }

    // Runs the calls under one prompt.
    void run(const std::vector<ma::Block>& calls) {
        agent();
        rig->model->reply(calls).say("Done");
        REQUIRE(rig->agent.prompt("Go"));
    }

    // Runs a prompt in which a tool of the host's does this.
    void run_tool(std::function<void()> action) {
        work = std::move(action);
        run({use("work")});
    }

    static ma::Block bash(const std::string& command) { return use("bash", {{"command", command}}); }
    static ma::Block write(const std::string& path, const std::string& content) {
        return use("write", {{"path", path}, {"content", content}});
    }

    void put(const std::string& name, const std::string& content) const {
        root.write("project/" + name, content);
    }
    std::string get(const std::string& name) const { return root.read("project/" + name); }
    void shell(const std::string& command) const { root.shell("cd project && " + command); }
    Strings changed_since(const FolderTree& before) const {
        return names_that_differ(before, tree_of(project));
    }

    TempDir root;
    const fs::path project = root / "project";
    ma::JournalOptions journal{root / "journal"};
    std::function<void()> work;
    Lines store;
    fs::path session_file;
    std::optional<Rig> rig;
};
