#include "../support/support.hpp"

TEST_CASE("a full disk ends the run, leaves the file readable, and loses no result once there is room") {
    const TempDir dir;
    Rig rig(nullptr, must(ma::Session::open(dir / "s.jsonl")));
    rig.model->reply({echo("small"), echo(repeat("x", 2000)), echo("never")}).say("Done");
    ma::RunResult run;
    {
        const FullDisk full(3500);
        run = rig.agent.prompt("Go");
    }
    CHECK(run.error->kind == ma::ErrorKind::file);
    CHECK(has(run.error->message, "s.jsonl: File too large"));
    CHECK(dir.read("s.jsonl").back() == '\n');
    CHECK(rig.agent.resume());
    CHECK(rig.echoed.size() == 2);
    CHECK(has(outline(rig.agent.messages()).at(2),
              "[small][" + repeat("x", 2000) + "][!This call had not begun"));
    CHECK(describe(must(ma::Session::snapshot(dir / "s.jsonl")).messages()) ==
          describe(rig.agent.messages()));
}

TEST_CASE("a session is private to its user") {
    const TempDir dir;
    CHECK(fs::status(must(ma::Session::create(dir.path())).path()).permissions() ==
          (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("work and its session follow a project that is renamed, until its name is used again") {
    const TempDir dir;
    Rig rig([&](ma::AgentOptions& options) { options.tools = ma::coding_tools(dir / "old"); },
            must(ma::Session::open(dir / "old/.sessions/s.jsonl")));
    const auto writes = [&](const char* path) {
        rig.model->call("write", {{"path", path}, {"content", "x"}}).say("Done");
    };
    rig.model->call("bash", {{"command", "mv ../old ../new"}});
    writes("a");
    writes("b");
    CHECK((rig.agent.prompt("Go") && rig.agent.prompt("More")));
    CHECK((fs::exists(dir / "new/a") && fs::exists(dir / "new/b") && !fs::exists(dir / "old")));
    CHECK(describe(must(ma::Session::snapshot(dir / "new/.sessions/s.jsonl")).messages()) ==
          describe(rig.agent.messages()));
    fs::create_directory(dir / "old");
    writes("c");
    CHECK((rig.agent.prompt("More") && fs::exists(dir / "old/c")));
}

TEST_CASE("no write makes the old folder of a renamed project again") {
    const TempDir dir;
    fs::create_directory(dir / "old");
    Rig rig([&](ma::AgentOptions& options) { options.tools = ma::coding_tools(dir / "old"); });
    rig.model->call("bash", {{"command", "mv ../old ../new"}}).say("Done");
    rig.model->call("write", {{"path", dir / "old/sub/a"}, {"content", "x"}});
    rig.model->call("write", {{"path", "sub/b"}, {"content", "x"}}).say("Done");
    CHECK((rig.agent.prompt("The last call renames it") && rig.agent.prompt("More")));
    CHECK(
        has(rig.all<ma::ToolCallEnd>().at(1).output, "the working folder is now " + (dir / "new").string()));
    CHECK((fs::exists(dir / "new/sub/b") && !fs::exists(dir / "old")));
}

TEST_CASE("a session inside the project is saved wherever the project is now") {
    const TempDir dir;
    Rig rig([&](ma::AgentOptions& options) { options.tools = ma::coding_tools(dir / "old"); },
            must(ma::Session::open(dir / "old/.sessions/s.jsonl")));
    std::string there = "new", gone = "old";
    SUBCASE("renamed and cleaned") {
        rig.model->call("bash", {{"command", "mv ../old ../new; rm -r .sessions"}});
    }
    SUBCASE("renamed and back") {
        for (const char* command : {"mv ../old ../new", "mv ../new ../old"})
            rig.model->call("bash", {{"command", command}});
        there.swap(gone);
    }
    rig.model->call("write", {{"path", "a"}, {"content", "x"}}).say("Done");
    CHECK((rig.agent.prompt("Go") && fs::exists(dir / there / "a") && !fs::exists(dir / gone)));
    CHECK(describe(must(ma::Session::snapshot(dir / there / ".sessions/s.jsonl")).messages()) ==
          describe(rig.agent.messages()));
}
