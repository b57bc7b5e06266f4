// Undo of what write and edit have changed.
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

TEST_CASE_FIXTURE(Unguarded, "undo keeps and names a file that it cannot put back without loss") {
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

TEST_CASE_FIXTURE(Unguarded, "undo restores the files of a prompt after the host has trimmed the history") {
    run({read()}, "FIRST");
    run({edit("one", "1")}, "SECOND");
    const std::vector<ma::Message> all = agent().messages();
    must(agent().replace_messages({all.begin() + 4, all.end()}));
    CHECK((must(agent().undo()).prompt.text() == "SECOND" && file == "one two\n"));
    CHECK(must(agent().undo()).prompt.text() == "FIRST");
}

TEST_CASE_FIXTURE(Unguarded, "an undo that fails half way can be repeated") {
    workspace->files["/a"] = "old";
    run({write("new", "a"), write("new")});
    workspace->unwritable = "/f";
    CHECK((!agent().undo() && !agent().messages().empty()));
    workspace->unwritable.clear();
    CHECK(must(agent().undo()).restored == Strings{"a", "f"});
    CHECK(file == "one two\n");
}

TEST_CASE_FIXTURE(Unguarded, "undo lists only calls that may have run, and names a write that was killed") {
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
    rig.model->reply({use("read", {{"path", "near"}}), use("read", {{"path", "hard"}})})
        .reply({Project::write("y"), Project::write("x", "dangling"), Project::write("1", "hard"),
                Project::write("x", "new")})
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
    CHECK((undone.restored == Strings{"hard", "later"} && undone.kept == Strings{"new"}));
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
