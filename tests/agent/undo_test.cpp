// Undo and redo of the conversation, and of what write and edit have changed.
#include "project.hpp"

namespace {

struct Unguarded : Project {
    Unguarded() { guards = false; }
};

}  // namespace

TEST_CASE_FIXTURE(Unguarded,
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

TEST_CASE_FIXTURE(Unguarded,
                  "an undo that someone else's change holds up changes nothing, unless it is forced") {
    SUBCASE("since") {
        run({write("mine"), write("x", "g")});
        file = "mine, and theirs";
    }
    SUBCASE("between two calls") {
        adjust = [&](ma::AgentOptions& options) {
            options.before_turn = [&](ma::Turn& turn) { file += turn.number == 2 ? "theirs" : ""; };
        };
        run({edit("one", "1"), edit("two", "2"), write("x", "g")});
    }
    const auto files = workspace->files;
    const Strings lines = store.lines;
    const ma::Error refusal = agent().undo().error();
    CHECK(refusal.kind == ma::ErrorKind::conflict);
    CHECK(has(refusal.message, "changed f"));
    const ma::Undone plan = must(agent().undo({true, false}));
    CHECK(plan.conflicts == Strings{"f"});
    CHECK(plan.removed == Strings{"g"});
    CHECK(must(agent().undo({true, true})).restored == Strings{"f"});
    CHECK(workspace->files == files);
    CHECK(store.lines == lines);

    const ma::Undone undone = must(agent().undo({false, true}));
    CHECK(file == "one two\n");
    CHECK(read_file(ma::Path(undone.copies.at("f"))) == files.at("/f"));
    must(agent().redo());
    CHECK(workspace->files == files);
    CHECK(!agent().undo({}));
}

TEST_CASE_FIXTURE(Unguarded, "redo takes back one undo after another, until the next prompt") {
    CHECK(has(agent().redo().error().message, "no undo"));
    run({write("1")}, "FIRST");
    run({write("2")}, "SECOND");
    const std::string conversation = describe(agent().messages());
    must(agent().undo());
    must(agent().undo());
    CHECK(must(agent().redo()).prompt.text() == "FIRST");
    CHECK(file == "1");
    file = "theirs";
    CHECK(agent().redo().error().kind == ma::ErrorKind::conflict);
    CHECK(must(agent().redo({false, true})).restored == Strings{"f"});
    CHECK(file == "2");
    CHECK(describe(agent().messages()) == conversation);
    CHECK(!agent().redo());

    must(agent().undo());
    run({read()}, "THIRD");
    CHECK(!agent().redo());
}

TEST_CASE_FIXTURE(Unguarded, "each follow-up is undone by itself") {
    agent().follow_up("SECOND");
    rig->model->reply({write("1")}).say("Done").reply({write("2")}).say("Done");
    REQUIRE(rig->agent.prompt("FIRST"));
    CHECK(must(agent().undo()).prompt.text() == "SECOND");
    CHECK(file == "1");
}

TEST_CASE_FIXTURE(Unguarded, "what was changed while undo was off is kept and named") {
    adjust = [](ma::AgentOptions& options) { options.undo = false; };
    run({write("mine"), use("bash", {{"command", "make"}})});
    CHECK(!agent().undo());
    CHECK(!has(Json(store.lines).dump(), "journal"));
    adjust = [](ma::AgentOptions&) {};
    const ma::Undone undone = must(agent().undo());
    CHECK(undone.kept == Strings{"f"});
    CHECK(has(undone.warnings.at(0), "not watched"));
    CHECK(file == "mine");
}

TEST_CASE_FIXTURE(Unguarded, "the session holds none of the old bytes, and a large file comes back") {
    const std::string large = repeat("SECRET", 1500000);
    file = large;
    run({write("mine")});
    CHECK(Json(store.lines).dump().size() < 3000);
    must(agent().undo());
    CHECK(file == large);
}

TEST_CASE_FIXTURE(Unguarded, "undo restores the files of a prompt after the host has trimmed the history") {
    run({read()}, "FIRST");
    run({edit("one", "1")}, "SECOND");
    std::vector<ma::Message> all = agent().messages();
    all.erase(all.begin(), all.begin() + 4);
    Strings left;
    SUBCASE("to the prompt") {}
    SUBCASE("and put a summary of its own before it") {
        all.insert(all.begin(), user("SUMMARY"));
        left = {"user:SUMMARY"};
    }
    must(agent().replace_messages(all));
    CHECK(must(agent().undo()).prompt.text() == "SECOND");
    CHECK(file == "one two\n");
    CHECK(outline(agent().messages()) == left);
}

TEST_CASE_FIXTURE(Unguarded, "neither undo nor redo brings back text that the host has taken out") {
    run({write("1")}, "My password is SECRET");
    run({write("2")}, "SECOND");
    run({write("3")}, "THIRD");
    const auto redact = [&] {
        std::vector<ma::Message> all = agent().messages();
        all[0].content = {ma::TextBlock{"My password is ***"}};
        must(agent().replace_messages(all));
    };
    SUBCASE("undo keeps the replacement") {
        redact();
        must(agent().undo());
        must(agent().undo());
        CHECK(file == "1");
        CHECK(agent().messages().size() == 4);
        must(agent().redo());
    }
    SUBCASE("it refuses if the prompt has been summarised since") {
        redact();
        compact();
        CHECK(has(agent().undo().error().message, "have been replaced"));
        CHECK(file == "3");
    }
    SUBCASE("redo refuses") {
        must(agent().undo());
        redact();
        CHECK(!agent().redo());
    }
    CHECK(!has(describe(agent().messages()), "SECRET"));
}

TEST_CASE_FIXTURE(Unguarded, "an undo that fails half way takes back what it has done") {
    workspace->files["/a"] = "old";
    run({write("new", "a"), write("new")});
    const std::string conversation = describe(agent().messages());
    SUBCASE("at a file") { workspace->unwritable = "/f"; }
    SUBCASE("at the session") {
        store.fails = [calls = 0]() mutable { return ++calls == 3; };
    }
    CHECK(has(agent().undo().error().message, "Nothing was changed"));
    CHECK(workspace->files["/a"] + file == "newnew");
    CHECK(describe(agent().messages()) == conversation);
    workspace->unwritable.clear();
    CHECK(must(agent().undo()).restored == Strings{"a", "f"});
    CHECK(file == "one two\n");
}

TEST_CASE_FIXTURE(Unguarded,
                  "an undo that was killed is finished by the next, and redo then reverses all of it") {
    run({write("1")}, "FIRST");
    run({write("new", "a"), write("2")}, "SECOND");
    file = "theirs";
    must(agent().undo({false, true}));
    store.lines.pop_back();
    file = "theirs";  // it had not got to this file
    CHECK(has(agent().redo().error().message, "interrupted"));
    const ma::Undone undone = must(agent().undo());
    CHECK(undone.prompt.text() == "SECOND");
    CHECK(undone.removed == Strings{"a"});
    CHECK(file == "1");
    must(agent().redo());
    CHECK(workspace->files.at("/a") + file == "newtheirs");
}

TEST_CASE_FIXTURE(Unguarded,
                  "undo lists only calls that may have run, and takes back a write that was killed") {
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
    store.lines.resize(5);  // up to the write, without its result
    SUBCASE("at once") {}
    SUBCASE("after a resume") {
        agent();
        rig->model->say("Done");
        REQUIRE(rig->agent.resume());
    }
    const ma::Undone undone = must(agent().undo());
    CHECK(undone.restored == Strings{"f"});
    REQUIRE(undone.lasting_calls.size() == 1);
    CHECK(undone.lasting_calls[0].input["command"] == "ran");
}

TEST_CASE_FIXTURE(Unguarded, "undo goes by what a tool does, and not by its name") {
    const ma::Tool original = *ma::coding_tools(workspace).find("write");
    std::optional<ma::Tool> save;
    SUBCASE("renamed") { save.emplace(ma::ToolSchema{"save", "", original.schema().input_schema}, original); }
    SUBCASE("wrapped, and deferred") {
        save = original.wrap([original](const Json& input, const ma::ToolContext& context) {
            original(input, context);
            return ma::ToolResult::deferred();
        });
    }
    const ma::Tool own_edit("edit", "", [] { return "Done elsewhere"; });
    const ma::Tool look = ma::Tool("look", "", [] { return "Seen"; }).with_effects(ma::Effects::reads);
    adjust = [&](ma::AgentOptions& options) {
        for (const ma::Tool& tool : {*save, own_edit, look}) options.tools.add(tool);
    };
    agent();
    rig->model->reply({use("edit"), use("look"), use(save->name(), {{"path", "f"}, {"content", "mine"}})})
        .say("Done");
    (void)rig->agent.prompt("Go");
    REQUIRE(file == "mine");
    const ma::Undone undone = must(agent().undo());
    CHECK(file == "one two\n");
    REQUIRE(undone.lasting_calls.size() == 2);
    CHECK(undone.lasting_calls[0].name == "edit");
}

TEST_CASE_FIXTURE(Unguarded, "a session of 0.3.0 is undone from the bytes that it holds") {
    // It has edited "one two" to "1 two", and made g.
    store.lines = {
        R"({"id":"a","parent_id":null,"type":"user","data":{"content":"Go","author":"user","folder":"/"}})",
        R"({"id":"b","type":"assistant","data":{"content":[{"type":"tool_use","id":"1","name":"edit","input":{}},)"
        R"({"type":"tool_use","id":"2","name":"write","input":{}}],"stop_reason":"tool_use"}})",
        R"({"id":"c","type":"tool_result","data":{"tool_use_id":"1","content":"Edited","file":{"path":"f",)"
        R"("version":"6-1584122728588417569","changed":true,"folder":"/",)"
        R"("undo":{"version":"8-17637651777429397892","head":0,"bytes":"b25l","tail":5}}}})",
        R"({"id":"d","type":"tool_result","data":{"tool_use_id":"2","content":"Wrote","file":{"path":"g",)"
        R"("version":"1-14427431676113117316","changed":true,"folder":"/","undo":"remove"}}})"};
    file = "1 two\n";
    workspace->files["/g"] = "x";
    SUBCASE("as it is") {}
    SUBCASE("after today's has gone on with the prompt") {
        agent();
        rig->model->reply({edit("two", "2")}).say("Done");
        REQUIRE(rig->agent.resume());
    }
    const auto files = workspace->files;
    file += "theirs";
    CHECK(agent().undo().error().kind == ma::ErrorKind::conflict);
    file = files.at("/f");
    CHECK(must(agent().undo()).removed == Strings{"g"});
    CHECK(file == "one two\n");
    must(agent().redo());
    CHECK(workspace->files == files);
}

TEST_CASE("undo knows a file by any of its names, also after the project has moved" * needs_links()) {
    const TempDir dir;
    for (const char* name : {"a/hard", "other/later", "outside"}) dir.write(name, "x");
    dir.link("a/dangling", "later");
    fs::create_hard_link(dir / "a/hard", dir / "a/twin");
    Lines store;
    const auto in = [&](const char* folder) {
        return [&, folder](ma::AgentOptions& options) {
            options.tools = ma::coding_tools(dir / folder);
            options.undo = true;
            options.guard_writes = false;
        };
    };
    Rig rig(in("a"), store.open());
    rig.model
        ->reply({Project::write("x", "dangling"), Project::write("1", "hard"), Project::write("2", "twin"),
                 Project::write("3", "hard"), Project::write("y", "../outside")})
        .say("Done");
    REQUIRE(rig.agent.prompt("Go"));
    {
        Rig other(in("other"), store.open());
        other.model->say("Resumed");
        REQUIRE(other.agent.resume());
        CHECK(has(other.agent.undo().error().message, "undo it there"));
    }
    fs::rename(dir / "a", dir / "moved");
    SUBCASE("and its old name is another folder") { fs::create_directory(dir / "a"); }
    SUBCASE("or a link to it") { dir.link("a", "moved"); }
    const ma::Undone undone = must(Rig(in("moved"), store.open()).agent.undo());
    CHECK(undone.restored == Strings{(dir / "outside").generic_u8string(), "hard", "twin"});
    CHECK(undone.removed == Strings{"later"});
    CHECK(dir.read("moved/twin") + dir.read("outside") + dir.read("other/later") == "xxx");
    CHECK(fs::equivalent(dir / "moved/hard", dir / "moved/twin"));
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
