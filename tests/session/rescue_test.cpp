#include "../support/support.hpp"

namespace {

// An agent whose tool does something to the session's file.
struct Meddling {
    Meddling() {
        rig.agent.add_tool("meddle", "", [this] {
            dir.shell(command);
            return "MEDDLED";
        });
    }

    void run(const std::string& given) {
        command = given;
        rig.model->reply({echo("EARLIER")}).call("meddle").reply({echo("LATER")}).say("Done");
        REQUIRE(rig.agent.prompt("THE-TASK"));
        const ma::Session saved = must(ma::Session::snapshot(rig.agent.session().path()));
        CHECK(describe(saved.messages()) == describe(rig.agent.messages()));
        CHECK(saved.entries().size() == 8);
        CHECK(ma::Session::open(rig.agent.session().path()).error().kind == ma::ErrorKind::busy);
    }

    TempDir dir;
    std::string command;
    Rig rig{nullptr, must(ma::Session::open(dir / "saved/s.jsonl"))};
};

}  // namespace

TEST_CASE("a file that is removed or shortened during a run is saved again, with a warning") {
    for (const char* command : {"rm -r saved", "mv saved/s.jsonl old", ": >saved/s.jsonl",
                                "truncate -s -30 saved/s.jsonl", "sed -i '2,$d' saved/s.jsonl"}) {
        CAPTURE(std::string(command));
        Meddling meddling;
        meddling.run(command);
        CHECK(meddling.rig.agent.session().path() == meddling.dir / "saved/s.jsonl");
        CHECK(meddling.rig.all<ma::Warning>().size() == 1);
    }
}

TEST_CASE_FIXTURE(Meddling, "a file that is replaced by its copy goes on") {
    run("cp saved/s.jsonl copy && mv copy saved/s.jsonl");
    CHECK(rig.agent.session().path() == dir / "saved/s.jsonl");
}

TEST_CASE("what someone else has written is left alone, and the session goes to a new file") {
    const std::string foreign = R"(echo '{"id":"theirs","type":"user","data":{"content":"x"}}' )";
    for (const std::string& command :
         {"echo notes >saved/s.jsonl"s, foreign + ">saved/s.jsonl", foreign + ">>saved/s.jsonl"}) {
        CAPTURE(command);
        Meddling meddling;
        meddling.run(command + " && cp saved/s.jsonl expected");
        CHECK(meddling.dir.read("saved/s.jsonl") == meddling.dir.read("expected"));
        CHECK(
            has(meddling.rig.all<ma::Warning>().at(0).message, meddling.rig.agent.session().path().string()));
    }
}

TEST_CASE("a change of the working directory is not taken for a lost file") {
    const TempDir dir;
    const fs::path before = fs::current_path();
    fs::current_path(dir.path());
    ma::Session session = must(ma::Session::open("s.jsonl"));
    fs::current_path(before);
    must(session.append(user("Here")));
    CHECK((session.warnings().empty() && has(dir.read("s.jsonl"), "Here")));
}

TEST_CASE("a folder that is made for sessions ignores itself in git, and no other is touched") {
    const TempDir dir;
    dir.shell("git init -q . && mkdir theirs");
    must(must(ma::Session::create(dir / "a/ours")).append(user("Hi")));
    dir.shell("test -z \"$(git status --porcelain)\" && git clean -fd a && ls a/ours/*.jsonl");
    must(ma::Session::create(dir / "theirs"));
    CHECK(!fs::exists(dir / "theirs/.gitignore"));
}
