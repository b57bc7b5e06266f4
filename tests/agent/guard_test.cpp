// The guard on write.
#include "project.hpp"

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
    SUBCASE("an empty file") { file = ""; }
    SUBCASE("pages in any order") {
        file = repeat("row\n", 4500);
        run({read(4001), read(), read(2001)});
    }
    SUBCASE("a result that the host has added to") {
        adjust = [](ma::AgentOptions& options) {
            options.after_call = [](const auto&, ma::ToolResult& result) { result.output += "\n[checked]"; };
        };
        run({read()});
    }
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

TEST_CASE_FIXTURE(Project, "write is refused once over a file that the model has never read") {
    SUBCASE("text") {}
    SUBCASE("text that it has edited") { run({edit("one", "1")}); }
    SUBCASE("a binary file, which read only names") {
        file = "\0\1"s;
        run({read()});
    }
    const std::string before = file;
    CHECK(is_refused(write("mine", "missing/../f")));
    CHECK(file == before);
    CHECK(!is_refused(write("mine")));
    CHECK(file == "mine");
}

TEST_CASE_FIXTURE(Project, "write is refused once the file's text has left the request") {
    SUBCASE("what it has read") { run({read()}); }
    SUBCASE("what it has written") { run({read(), write("its own")}); }
    SUBCASE("a refusal that it has seen") { run({write("mine")}); }
    const Strings saved = store.lines;

    compact();
    CHECK(is_refused(write("mine")));

    store.lines = saved;
    const std::vector<ma::Message> all = agent().messages();
    must(agent().replace_messages({all.front(), all.back()}));
    CHECK(is_refused(write("mine")));

    store.lines = saved;
    must(agent().branch(all.front().id));
    rig->model->reply({write("mine")}).say("Done");
    REQUIRE(rig->agent.resume());
    CHECK(file != "mine");
}

TEST_CASE_FIXTURE(Project, "a read that a compaction keeps still counts") {
    adjust = [](ma::AgentOptions& options) { options.compaction.keep_messages = 4; };
    run({read(2)});
    run({read()});
    compact();
    CHECK(!is_refused(write("mine")));
}

TEST_CASE_FIXTURE(Project, "a result that a view has left out does not count") {
    // It refuses each request that has the file's text.
    struct Filter : ma::ScriptedProvider {
        ma::Result<ma::Message> complete(const ma::Request& request, const ma::CancelToken& cancel) override {
            if (has(describe(request.messages), "one two"))
                return ma::Error{ma::ErrorKind::history_refused, "No"};
            return ScriptedProvider::complete(request, cancel);
        }
    };
    const auto filter = std::make_shared<Filter>();
    adjust = [&](ma::AgentOptions& options) { options.provider = filter; };
    filter->reply({read()}).reply({write("mine")}).say("Done");
    REQUIRE(agent().prompt("Go"));
    CHECK(!rig->agent.messages().back().view.is_null());
    CHECK(file == "one two\n");
}

TEST_CASE_FIXTURE(Project, "what a host's tool reads or writes for itself, the model does not know") {
    adjust = [&](ma::AgentOptions& options) {
        const ma::Tools tools = options.tools;
        options.tools.add(ma::Tool("count", "", [tools](const ma::ToolContext& context) {
            return (*tools.find("read"))({{"path", "f"}}, context).details;
        }));
        options.tools.add(ma::Tool("generate", "", [tools](const ma::ToolContext& context) {
            return (*tools.find("write"))({{"path", "g"}, {"content", "generated"}}, context);
        }));
    };
    run({use("count"), use("generate")});
    CHECK(is_refused(write("mine")));
    CHECK(is_refused(write("mine", "g")));
}

TEST_CASE_FIXTURE(Project, "a session grows with the changed files, and not with their square") {
    adjust = [](ma::AgentOptions& options) { options.compaction.threshold = 8000; };
    std::size_t size_of_tenth = 0;
    for (int round = 1; round <= 40; ++round) {
        std::vector<ma::Block> writes;
        writes.reserve(20);
        for (int i = 0; i < 20; ++i)
            writes.push_back(write("x", std::to_string(round * 100 + i) + repeat("n", 20)));
        agent();
        rig->model->reply(writes).say("Done");
        REQUIRE(rig->agent.prompt("Go"));
        compact();
        if (round == 10) size_of_tenth = store.lines.back().size();
    }
    CHECK(store.lines.back().size() < 2 * size_of_tenth);
    CHECK(has(agent().messages().front().text(), "4019nnn"));
}
