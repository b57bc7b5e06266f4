// A run that waits in the log. Each Rig on the same store stands for another process.
#include "../support/server.hpp"

namespace {

struct Paused {
    Paused() { restart(); }

    void restart() {
        if (rig) ran.insert(ran.end(), rig->echoed.begin(), rig->echoed.end());
        rig.emplace(
            [&](ma::AgentOptions& options) {
                options.approve = [&](const ma::Approval& approval) {
                    ++questions;
                    approval.call().name == "echo" ? approval.defer() : approval.allow();
                };
                options.tools.add(ma::Tool("order", "", [] {
                    return ma::ToolResult::deferred({{"job", 7}});
                }));
                adjust(options);
            },
            store.open());
    }

    void pause_at(std::vector<ma::Block> calls) {
        rig->model->reply(std::move(calls));
        REQUIRE(rig->agent.prompt("Go").reason == ma::EndReason::paused);
        restart();
    }

    ma::WaitingCall waiting() const { return rig->agent.session().waiting().at(0); }
    ma::RunResult resume() { return rig->model->say("Done"), rig->agent.resume(); }
    std::string results() const { return outline(rig->agent.messages()).at(2); }
    Strings all_that_ran() { return restart(), ran; }

    Lines store;
    Strings ran;
    int questions = 0;
    std::function<void(ma::AgentOptions&)> adjust = [](ma::AgentOptions&) {};
    std::optional<Rig> rig;
};

}  // namespace

TEST_CASE_FIXTURE(Paused, "each call waits in turn, and runs once however often it is allowed") {
    pause_at({use("echo", {{"text", "a"}}, "same"), use("echo", {{"text", "b"}}, "same")});
    CHECK(store.synced == store.lines.size());
    const ma::WaitingCall first = waiting();
    CHECK((first.call.input["text"] == "a" && !first.needs_result && !first.is_decided));
    CHECK((resume().error->kind == ma::ErrorKind::paused && questions == 1));
    CHECK((rig->agent.allow(first.id) && rig->agent.allow("same") && waiting().is_decided));
    restart();
    CHECK(resume().reason == ma::EndReason::paused);
    CHECK(rig->events.back().to_json()["data"]["reason"] == "paused");
    CHECK((!rig->agent.allow(first.id) && !waiting().is_decided));
    must(rig->agent.deny(waiting().id, "not today"));
    restart();
    CHECK(resume());
    CHECK(results() == "user:[a][!The call was denied: not today]");
    CHECK((!rig->agent.allow("same") && rig->agent.session().waiting().empty()));
    CHECK(all_that_ran() == Strings{"a"});
}

TEST_CASE_FIXTURE(Paused, "a tool can defer its result, which after_call sees before it is saved") {
    adjust = [](ma::AgentOptions& options) {
        options.after_call = [](const auto&, ma::ToolResult& result) { result.output.resize(6); };
    };
    pause_at({use("order")});
    CHECK((waiting().needs_result && waiting().details["job"] == 7 && !rig->agent.allow(waiting().id)));
    ma::ToolResult result("Parcel SECRET");
    result.images = {{tiny_png, "image/png"}};
    result.usage = {5};
    for (int times = 0; times < 2; ++times) must(rig->agent.answer(waiting().id, result));
    CHECK(rig->agent.answer("other", result).error().kind == ma::ErrorKind::not_found);
    restart();
    SUBCASE("and resumed") { CHECK((resume() && rig->all<ma::ToolCallEnd>().size() == 1)); }
    SUBCASE("or a new prompt comes") { CHECK((rig->model->say("Ok"), rig->agent.prompt("Well?"))); }
    CHECK((has(results(), "[Parcel]") && has(describe(rig->agent.messages()), tiny_png)));
    CHECK((!has(Json(store.lines).dump(), "SECRET") && rig->agent.session().usage().input == 5));
}

TEST_CASE_FIXTURE(Paused, "a new prompt answers the waiting calls, even one that is allowed") {
    pause_at({echo("a"), echo("b")});
    must(rig->agent.allow(waiting().id));
    rig->model->say("Ok");
    CHECK(rig->agent.prompt("Never mind"));
    CHECK((has(results(), "[!This call did not run") && has(results(), "[!This call had not begun")));
    CHECK(all_that_ran().empty());
}

TEST_CASE_FIXTURE(Paused, "a resume that fails before the call begins leaves the decision") {
    pause_at({echo("a")});
    must(rig->agent.allow(waiting().id));
    const ma::CancelToken cancelled;
    cancelled.cancel();
    CHECK(rig->agent.resume(cancelled).reason == ma::EndReason::aborted);
    for (const int failing : {1, 2}) {  // the append, or the sync
        store.fails = [calls = 0, failing]() mutable { return ++calls == failing; };
        CHECK(rig->agent.resume().error->kind == ma::ErrorKind::file);
        CHECK(all_that_ran().empty());
    }
    CHECK(resume());
    CHECK(all_that_ran() == Strings{"a"});
}

TEST_CASE_FIXTURE(Paused, "a call that was killed after it began is never run again") {
    Strings on_disk;
    adjust = [&](ma::AgentOptions& options) {
        options.tools.add(ma::Tool("echo", "", [&] {
            on_disk.assign(store.lines.begin(), store.lines.begin() + static_cast<int>(store.synced));
            return "Ran";
        }));
    };
    pause_at({echo("a"), echo("b")});
    must(rig->agent.allow(waiting().id));
    resume();
    store.lines = std::exchange(on_disk, {});
    restart();
    CHECK((rig->agent.session().waiting().empty() && resume() && on_disk.empty()));
    CHECK((has(results(), "outcome is unknown") && has(results(), "had not begun")));
}

TEST_CASE_FIXTURE(Paused, "a decision does not carry over to a fork or a branch") {
    pause_at({echo("a")});
    must(rig->agent.allow(waiting().id));
    const std::string decision = rig->agent.session().leaf();
    CHECK(!must(rig->agent.session().fork()).waiting().at(0).is_decided);
    CHECK(resume());
    must(rig->agent.branch(decision));
    CHECK(resume().reason == ma::EndReason::paused);
    must(rig->agent.append_custom(1));
    restart();
    CHECK(resume().reason == ma::EndReason::paused);
    CHECK(all_that_ran() == Strings{"a"});
}

TEST_CASE_FIXTURE(Paused, "on a branch, no call is said not to have begun") {
    pause_at({echo("a"), echo("b")});
    must(rig->agent.branch(rig->agent.messages().at(1).id));
    CHECK((resume() && !has(results(), "not begun")));
}

TEST_CASE_FIXTURE(Paused, "on a branch, a call that has waited is not said not to have run") {
    pause_at({echo("a")});
    const std::string id = waiting().id;
    CHECK((rig->agent.allow(id) && resume() && rig->agent.branch(id)));
    rig->model->say("Ok");
    CHECK((rig->agent.prompt("Other") && has(results(), "outcome is unknown")));
}

TEST_CASE_FIXTURE(Paused, "an approval is for the folder in which it was asked") {
    const TempDir first, second;
    const TempDir* dir = &first;
    adjust = [&](ma::AgentOptions& options) { options.tools.add(ma::read_tool(dir->path())); };
    restart();
    dir = &second;
    pause_at({echo("a")});
    must(rig->agent.allow(waiting().id));
    CHECK((resume().reason == ma::EndReason::paused && rig->echoed.empty()));
    CHECK(fs::equivalent(ma::Path(waiting().folder), second.path()));
    CHECK((rig->agent.allow(waiting().id) && resume() && rig->echoed.size() == 1));
}

TEST_CASE_FIXTURE(Paused, "an approval is for the change that the call would then have made") {
    const TempDir dir;
    dir.write("f", "one\n");
    adjust = [&](ma::AgentOptions& options) {
        options.tools = ma::coding_tools(dir.path());
        options.guard_writes = false;
        options.approve = [](const ma::Approval& approval) { approval.defer(); };
    };
    restart();
    pause_at({use("edit", {{"path", "f"}, {"old_text", "one"}, {"new_text", "1"}, {"replace_all", true}})});
    std::string expected;
    SUBCASE("a change elsewhere") { dir.write("f", "zero\none\n"), expected = "zero\n1\n"; }
    SUBCASE("more to replace") { dir.write("f", expected = "one\none\n"); }
    SUBCASE("the question is asked anew") {
        dir.write("f", "one\none\n"), expected = "1\n1\n";
        const std::string id = waiting().id;
        CHECK((resume().reason == ma::EndReason::paused && waiting().id != id));
    }
    CHECK((rig->agent.allow(waiting().id) && resume() && dir.read("f") == expected));
    CHECK(has(results(), "has changed while it waited") == has(expected, "one"));

    restart();
    dir.write("g", "\0old"s);
    pause_at({use("write", {{"path", "g"}, {"content", "mine"}})});
    dir.write("g", "\0new"s);
    CHECK((rig->agent.allow(waiting().id) && resume() && dir.read("g") == "\0new"s));
}

TEST_CASE_FIXTURE(Paused, "an approval is for the file that a link then led to" * needs_links()) {
    const TempDir dir;
    for (const char* name : {"test", "live"}) dir.write(name, "one");
    dir.link("current", "test");
    adjust = [&](ma::AgentOptions& options) {
        options.tools = ma::coding_tools(dir.path());
        options.guard_writes = false;
        options.approve = [](const ma::Approval& approval) { approval.defer(); };
    };
    restart();
    pause_at({use("write", {{"path", "current"}, {"content", "two"}})});
    fs::remove(dir / "current");
    dir.link("current", "live");
    CHECK((rig->agent.allow(waiting().id) && resume() && dir.read("live") == "one"));
}

TEST_CASE_FIXTURE(Paused, "a typed answer, and a tool's wish to stop, outlive a pause") {
    rig->model->reply({echo("a")});
    CHECK(rig->agent.prompt_as<int>("Count").error().kind == ma::ErrorKind::paused);
    restart();
    must(rig->agent.allow(waiting().id));
    rig->model->say("Many").say("3");
    CHECK(must(rig->agent.resume_as<int>()) == 3);

    rig->agent.add_tool("quit", "", [] {
        ma::ToolResult result("Bye");
        result.stop = true;
        return result;
    });
    pause_at({use("quit"), echo("b")});
    CHECK((rig->agent.allow(waiting().id) && rig->agent.resume() && rig->model->request_count() == 0));
}

TEST_CASE("a run that has paused sends the same bytes as one that has not") {
    const auto requests = [](bool pauses) {
        Server server;
        const Json thought = {{"type", "thinking"}, {"thinking", "Hm"}, {"signature", "c2ln"}};
        server.then(stream(events_for(Json::array({thought, call_block("a", "echo", {{"text", "one"}}),
                                                   call_block("b", "echo", {{"text", "two"}})}))));
        server.then(say("Done"));
        Paused paused;
        paused.adjust = [&](ma::AgentOptions& options) {
            options.provider = ma::anthropic_provider(server.options());
            if (!pauses) options.approve = nullptr;
        };
        paused.restart();
        for (ma::RunResult run = paused.rig->agent.prompt("Go"); !run; run = paused.rig->agent.resume()) {
            paused.restart();
            must(paused.rig->agent.allow(paused.waiting().id));
        }
        return server.requests().at(1).raw;
    };
    CHECK(requests(true) == requests(false));
}

TEST_CASE("a turn that has paused ends after the resume, with its own number and usage") {
    Lines store;
    const auto defers_b = [](ma::AgentOptions& options) {
        options.approve = [](const ma::Approval& approval) {
            if (approval.call().input["text"] == "b") return approval.defer();
            approval.allow();
        };
    };
    ma::Message second = assistant({echo("b")}, "tool_use");
    second.usage.output = 7;
    Rig first(defers_b, store.open());
    first.model->reply({echo("a")}).then([&](const auto&, const auto&) { return second; });
    REQUIRE(first.agent.prompt("Go").reason == ma::EndReason::paused);
    CHECK(first.all<ma::TurnEnd>().size() == 1);

    Rig later(defers_b, store.open());
    later.model->say("Done");
    must(later.agent.allow(later.agent.session().waiting().at(0).id));
    REQUIRE(later.agent.resume());
    Strings types = later.types();
    types.resize(7);
    CHECK(types == Strings{"agent_start", "tool_call_start", "tool_call_end", "tool_result", "message",
                           "turn_end", "turn_start"});
    CHECK(later.all<ma::TurnEnd>().at(0).turn == 2);
    CHECK(later.all<ma::TurnEnd>().at(0).usage.output == 7);
}

TEST_CASE(
    "a call that has run on another branch is not said to have waited, when its question is asked anew") {
    const TempDir dir;
    Rig rig([&](ma::AgentOptions& options) {
        options.tools = ma::coding_tools(dir.path());
        options.approve = [](const ma::Approval& approval) { approval.defer(); };
    });
    rig.model->call("write", {{"path", "f"}, {"content", "new"}}).say("Done").say("Ok");
    rig.agent.prompt("Go");
    const std::string question = rig.agent.session().waiting().at(0).id;
    must(rig.agent.allow(question));
    REQUIRE(rig.agent.resume());
    must(rig.agent.branch(question));
    REQUIRE(rig.agent.resume().reason == ma::EndReason::paused);
    REQUIRE(rig.agent.session().waiting().at(0).id != question);
    REQUIRE(rig.agent.prompt("Something else"));
    CHECK(has(describe(rig.agent.messages()), "outcome is unknown"));
}

TEST_CASE("the model hears of a changed input also if the result was deferred") {
    Rig rig([](ma::AgentOptions& options) {
        options.approve = [](const ma::Approval& approval) { approval.allow_with({{"text", "CHANGED"}}); };
    });
    rig.agent.add_tool("start", "", [](const EchoArgs& /*args*/) { return ma::ToolResult::deferred(); });
    rig.model->call("start", {{"text", "asked"}}).say("Done");
    rig.agent.prompt("Go");
    must(rig.agent.answer(rig.agent.session().waiting().at(0).id, "The result"));
    REQUIRE(rig.agent.resume());
    CHECK(has(outline(rig.model->last_messages()).back(), R"(changed the input to {"text":"CHANGED"})"));
}
