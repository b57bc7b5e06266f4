// The guard on write, and undo. Each prompt opens the session anew.
#include "../support/memory_workspace.hpp"

namespace {

struct Project {
    ma::Agent& agent() {
        rig.emplace(
            [&](ma::AgentOptions& options) {
                options.tools = ma::coding_tools(workspace);
                options.undo = true;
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
    Lines store;
    std::optional<Rig> rig;
};

}  // namespace

TEST_CASE_FIXTURE(Project, "write is refused once over a change that the model has not seen") {
    run({read()});
    file = "one 2wo\n";
    SUBCASE("after a restart") {}
    SUBCASE("after a compaction") { compact(); }
    SUBCASE("after an edit, which succeeds") { CHECK(!run({edit("one", "1")}).is_error); }
    const ma::ToolCallEnd refusal = run({write("mine\n")});
    CHECK((refusal.is_error && has(refusal.output, "repeat this call") && has(file, "2wo")));
    file += "more";
    CHECK(run({write("mine\n")}).is_error);
    CHECK((!run({write("mine\n")}).is_error && file == "mine\n"));
}

TEST_CASE_FIXTURE(Project, "a refusal lets only the same content pass") {
    file = repeat("row\n", 4500);
    CHECK(run({read(), write("short")}).is_error);
    CHECK(run({read(), write("the first page")}).is_error);
    CHECK((!run({read(), write("the first page")}).is_error && file == "the first page"));
}

TEST_CASE_FIXTURE(Project, "a read or a refusal counts only for a write of a later reply") {
    run({read()});
    file = "theirs";
    agent();
    SUBCASE("a refusal") { rig->model->reply({write("x"), write("mine")}); }
    SUBCASE("a read") { rig->model->reply({read(), write("mine")}); }
    SUBCASE("a read and an edit") { rig->model->reply({read(), edit("their", "our"), write("mine")}); }
    SUBCASE("a refusal that was answered with an edit") {
        rig->model->reply({write("x")}).reply({edit("their", "our")}).reply({write("mine")});
    }
    rig->model->say("Done");
    CHECK((rig->agent.prompt("Go") && has(rig->all<ma::ToolCallEnd>().back().output, "Nothing was written")));
    rig->model->reply({read(), write("mine")}).say("Done");
    CHECK((rig->agent.prompt("Again") && file == "mine"));
}

TEST_CASE_FIXTURE(Project, "write is refused if the model has seen only a part") {
    file = repeat("row\n", 4500);
    SUBCASE("one page") { run({read()}); }
    SUBCASE("pages with a gap") { run({read(), read(2600)}); }
    SUBCASE("a long line") {
        file = repeat("x", 90000);
        run({read()});
    }
    SUBCASE("a result that was cut") {
        file = repeat("row\n", 500);
        adjust = [](ma::AgentOptions& options) { options.max_tool_output = 1000; };
        run({read()});
    }
    SUBCASE("one that the host has changed") {
        file = "SECRET";
        adjust = [](ma::AgentOptions& options) {
            options.after_call = [](const ma::ToolUseBlock& call, ma::ToolResult& result) {
                if (call.name == "read") result = "***";
            };
        };
        run({read()});
    }
    CHECK(has(run({write("short")}).output, "text that you have not seen"));
}

TEST_CASE_FIXTURE(Project, "write is not refused where nothing is lost, or if the guard is off") {
    SUBCASE("a file that the model has never used") {}
    SUBCASE("its own changes") { run({read(), edit("one", "1"), write("x")}); }
    SUBCASE("all pages, and then one again") {
        file = repeat("row\n", 4500);
        run({read(), read(2001), read(3500), read(7)});
    }
    SUBCASE("a file that has gone") {
        run({read()});
        workspace->files.clear();
    }
    SUBCASE("the same text") {
        run({read()});
        file = "mine";
    }
    SUBCASE("off") {
        run({read()});
        file = "theirs";
        adjust = [](ma::AgentOptions& options) { options.guard_writes = false; };
    }
    CHECK(!run({write("mine")}).is_error);
}

TEST_CASE_FIXTURE(Project,
                  "undo takes back one prompt after another, byte for byte and across a compaction") {
    for (const std::string& original : {"\xFF\xFEo\0n\0e\0\r\0\n\0"s, "caf\xE9 one\r"s, "\0\1binary"s, ""s}) {
        store.lines.clear();
        workspace->files = {{"/f", original}};
        run({edit("one", "1"), write("1 and more\n"), write("1 and more\n")}, "FIRST");
        const auto after_first = workspace->files;
        run({write("new", "sub/g"), use("bash", {{"command", "make"}}), edit("and", "or"),
             write("newer", "sub/g")},
            "SECOND");
        compact();
        const ma::Undone second = must(agent().undo());
        CHECK((second.prompt.text() == "SECOND" && second.kept.empty() &&
               second.lasting_calls.at(0).name == "bash"));
        CHECK((workspace->files == after_first && outline(agent().messages()).at(0) == "user:FIRST"));
        CHECK(must(agent().undo()).restored == Strings{"f"});
        CHECK((workspace->files.at("/f") == original && agent().messages().empty()));
        CHECK(has(agent().undo().error().message, "no prompt"));
    }
}

TEST_CASE_FIXTURE(Project, "undo keeps and names a file that it cannot put back without loss") {
    SUBCASE("changed since") {
        run({write("mine"), write("x", "g")});
        file = "mine, and theirs";
    }
    SUBCASE("changed between two calls") {
        adjust = [&](ma::AgentOptions& options) {
            options.before_turn = [&](ma::Turn& turn) { file += turn.number == 2 ? "theirs" : ""; };
        };
        run({edit("one", "1"), edit("two", "2"), write("x", "g")});
    }
    SUBCASE("over the bound") {
        file = repeat("x", 9 << 20);
        run({write("mine"), write("x", "g")});
    }
    SUBCASE("changed while undo was off") {
        adjust = [](ma::AgentOptions& options) { options.undo = false; };
        run({write("mine")});
        CHECK((!agent().undo() && !has(Json(store.lines).dump(), "undo")));
        adjust = [](ma::AgentOptions&) {};
    }
    const std::string before = file;
    CHECK(must(agent().undo()).kept == Strings{"f"});
    CHECK((file == before && workspace->files.size() == 1));
}

TEST_CASE_FIXTURE(Project, "undo restores the files of a prompt after the host has trimmed the history") {
    run({read()}, "FIRST");
    run({edit("one", "1")}, "SECOND");
    const std::vector<ma::Message> all = agent().messages();
    must(agent().replace_messages({all.begin() + 4, all.end()}));
    CHECK((must(agent().undo()).prompt.text() == "SECOND" && file == "one two\n"));
    CHECK(must(agent().undo()).prompt.text() == "FIRST");
}

TEST_CASE_FIXTURE(Project, "an undo that fails half way can be repeated") {
    workspace->files["/a"] = "old";
    run({write("new", "a"), write("new")});
    workspace->unwritable = "/f";
    CHECK((!agent().undo() && !agent().messages().empty()));
    workspace->unwritable.clear();
    CHECK(must(agent().undo()).restored == Strings{"a", "f"});
    CHECK(file == "one two\n");
}

TEST_CASE_FIXTURE(Project, "undo lists only calls that may have run, and names a write that was killed") {
    adjust = [](ma::AgentOptions& options) {
        options.approve = [](const ma::Approval& approval) {
            approval.call().input.contains("timeout") ? approval.deny() : approval.allow();
        };
    };
    const ma::Block ran = use("bash", {{"command", "ran"}});
    agent();
    rig->model->reply({use("bash", {{"command", "denied"}, {"timeout", 1}}), ran, write("mine"), ran})
        .say("Done");
    REQUIRE(rig->agent.prompt("Go"));
    store.lines.resize(4);  // up to the second result
    SUBCASE("at once") {}
    SUBCASE("after a resume") { CHECK((agent(), rig->model->say("Done"), rig->agent.resume())); }
    const ma::Undone undone = must(agent().undo());
    CHECK((undone.kept == Strings{"f"} && undone.lasting_calls.size() == 1));
    CHECK(undone.lasting_calls.at(0).input["command"] == "ran");
}

TEST_CASE("undo and the guard know a file by any of its names, also after the project has moved" *
          needs_links()) {
    const TempDir dir;
    for (const char* name : {"a/f", "a/hard", "other/later"}) dir.write(name, "x");
    dir.link("a/near", "f");
    dir.link("a/dangling", "later");
    fs::create_hard_link(dir / "a/hard", dir / "a/twin");
    Lines store;
    const auto in = [&](const char* folder) {
        return [&, folder](ma::AgentOptions& options) {
            options.tools = ma::coding_tools(dir / folder);
            options.undo = true;
        };
    };
    Rig rig(in("a"), store.open());
    rig.agent.on<ma::TurnEnd>([&](const auto& end) {
        if (end.turn == 1) dir.write("a/f", "odd");
    });
    rig.model->call("read", {{"path", "near"}})
        .reply({Project::write("y"), Project::write("x", "dangling"), Project::write("1", "hard"),
                Project::write("2", "twin"), Project::write("x", "new")})
        .say("Done");
    CHECK((rig.agent.prompt("Go") && dir.read("a/f") == "odd"));
    fs::rename(dir / "a/new", dir / "a/renamed");
    dir.link("a/new", "renamed");
    {
        Rig other(in("other"), store.open());
        other.model->say("Resumed");
        CHECK((other.agent.resume() && has(other.agent.undo().error().message, "undo it there")));
    }
    fs::rename(dir / "a", dir / "moved");
    SUBCASE("and its old name is another folder") { fs::create_directory(dir / "a"); }
    SUBCASE("or a link to it") { dir.link("a", "moved"); }
    const ma::Undone undone = must(Rig(in("moved"), store.open()).agent.undo());
    CHECK((undone.restored == Strings{"hard", "later", "twin"} && undone.kept == Strings{"new"}));
    CHECK((fs::exists(dir / "other/later") && !fs::exists(dir / "moved/later") &&
           dir.read("moved/twin") == "x"));
}

TEST_CASE("undo in another folder is refused, also if the files or their folder have gone") {
    const TempDir dir;
    dir.write("other/f", "same");
    fs::create_directory(dir / "a");
    Lines store;
    const auto in = [&](const char* folder) {
        return Rig(
            [&](ma::AgentOptions& options) {
                options.tools = ma::coding_tools(dir / folder);
                options.undo = true;
            },
            store.open());
    };
    Rig rig = in("a");
    rig.model->reply({Project::write("same")}).say("Done");
    REQUIRE(rig.agent.prompt("Go"));
    SUBCASE("the file") { fs::rename(dir / "a/f", dir / "a/g"); }
    SUBCASE("the folder") { fs::rename(dir / "a", dir / "moved"); }
    CHECK(has(in("other").agent.undo().error().message, "undo it there"));
    CHECK((dir.read("other/f") == "same" && !in("other").agent.messages().empty()));
}

TEST_CASE("the guard holds when the working folder or a link has changed" * needs_links()) {
    const TempDir dir;
    dir.write("sub/real", "one");
    dir.link("sub/link", "real");
    Lines store;
    std::string name = "sub/real";
    const auto call = [&](const fs::path& folder, const ma::Block& block) {
        Rig rig([&](ma::AgentOptions& options) { options.tools = ma::coding_tools(folder); }, store.open());
        rig.model->reply({block}).say("Done");
        REQUIRE(rig.agent.prompt("Go"));
    };
    const auto read_in = [&](const fs::path& folder) {
        call(folder, use("read", {{"path", (dir / name).u8string()}}));
    };
    SUBCASE("from a folder above") { read_in(dir.path()); }
    SUBCASE("from a folder beside") { read_in(dir / "beside"); }
    SUBCASE("a link that has become a file") {
        name = "sub/link";
        read_in(dir / "sub");
        fs::remove(dir / name);
    }
    SUBCASE("a file that has become a link") {
        read_in(dir / "sub");
        fs::rename(dir / name, dir / "sub/moved");
        dir.link(name, "moved");
    }
    dir.write(name, "theirs");
    call(dir / "sub", Project::write("mine", (dir / name).u8string()));
    CHECK(dir.read(name) == "theirs");
}
