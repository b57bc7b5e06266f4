// Limits across pauses, and what before_turn changes.
#include "../support/server.hpp"

namespace {

// Each run is in a new agent, as in a new process.
struct Pausing {
    Pausing() {
        options.provider = model;
        options.tools = {ma::Tool("job", "", [] { return ma::ToolResult::deferred(); }), tool_named("risky")};
    }

    ma::Tool tool_named(const std::string& name) {
        return {name, "", [this, name] { return ran.emplace_back(name); }};
    }
    void will_start_jobs(std::int64_t tokens) const {
        ma::Message reply = assistant({use("job")}, "tool_use");
        reply.usage.output = tokens;
        for (int turn = 0; turn < 20; ++turn)
            model->then([reply](const auto&, const auto&) { return reply; });
    }

    ma::RunResult prompt() { return ma::Agent(options, store.open()).prompt("Go"); }
    ma::RunResult resume() { return ma::Agent(options, store.open()).resume(); }
    void answer(const ma::ToolResult& result = "Result") {
        ma::Agent agent(options, store.open());
        must(agent.answer(agent.session().waiting().at(0).id, result));
    }
    // The number of pauses.
    int pauses_until(ma::EndReason reason, ma::RunResult run, const ma::ToolResult& result = "Result") {
        int pauses = 0;
        for (; run.reason == ma::EndReason::paused; ++pauses) {
            answer(result);
            run = resume();
        }
        CHECK(run.reason == reason);
        return pauses;
    }

    std::shared_ptr<ma::ScriptedProvider> model = std::make_shared<ma::ScriptedProvider>();
    ma::AgentOptions options;
    Lines store;
    Strings ran;
};

}  // namespace

TEST_CASE_FIXTURE(Pausing, "turns count from the prompt across pauses, and anew after the limit") {
    options.max_turns = 3;
    std::vector<int> numbers;
    options.before_turn = [&](ma::Turn& turn) { numbers.push_back(turn.number); };
    will_start_jobs(0);
    CHECK(pauses_until(ma::EndReason::max_turns, prompt()) == 3);
    CHECK(pauses_until(ma::EndReason::max_turns, resume()) == 3);
    CHECK(numbers == std::vector<int>{1, 2, 3, 1, 2, 3});
}

TEST_CASE_FIXTURE(Pausing, "tokens count across pauses, with those of an answer, and anew for a new prompt") {
    options.budget.tokens = 1000;
    will_start_jobs(300);
    prompt();
    CHECK(pauses_until(ma::EndReason::budget, prompt()) == 4);
    ma::ToolResult costly("Result");
    costly.usage.input = 200;
    CHECK(pauses_until(ma::EndReason::budget, prompt(), costly) == 2);
}

TEST_CASE_FIXTURE(Pausing, "time counts across pauses, but a pause is free") {
    options.budget.time = 1h;
    will_start_jobs(0);
    prompt();
    Json question = Json::parse(store.lines.back());
    question["timestamp"] = 1;
    ma::EndReason expected = ma::EndReason::paused;
    SUBCASE("a pause of decades") {}
    SUBCASE("an hour of work before it") {
        REQUIRE(question["data"].contains("milliseconds"));
        question["data"]["milliseconds"] = 3600000;
        expected = ma::EndReason::budget;
    }
    store.lines.back() = question.dump();
    answer();
    CHECK(resume().reason == expected);
    CHECK(resume().reason == ma::EndReason::paused);
}

TEST_CASE_FIXTURE(Pausing, "a negative budget is used up before the first request") {
    SUBCASE("of tokens") { options.budget.tokens = -5; }
    SUBCASE("of time") { options.budget.time = -1ms; }
    CHECK(prompt().reason == ma::EndReason::budget);
    CHECK(model->last_messages().empty());
    CHECK(outline(store.open().messages()) == Strings{"user:Go"});
}

TEST_CASE("before_turn ends a run with the host's own error, whatever its kind") {
    for (const ma::ErrorKind kind : {ma::ErrorKind::auth, ma::ErrorKind::limit, ma::ErrorKind::paused}) {
        Rig rig([&](ma::AgentOptions& options) {
            options.before_turn = [&](ma::Turn& turn) { turn.error = {kind, "No credit", 402, "tenant"}; };
        });
        const ma::RunResult run = rig.agent.prompt("Go");
        CHECK(run.reason == ma::EndReason::error);
        CHECK(run.error->kind == kind);
        CHECK(to_string(rig.all<ma::ErrorEvent>().at(0).error) == "No credit (HTTP 402, tenant)");
    }
}

TEST_CASE_FIXTURE(Pausing, "a tool that before_turn has taken away cannot run, not even after a pause") {
    options.before_turn = [](ma::Turn& turn) {
        if (turn.number != 1) return;
        turn.tools.remove("risky");
        turn.model = "small";
    };
    model->reply({use("risky"), use("job"), use("risky")});
    model->then([](const ma::Request& request, const auto&) {
        CHECK(request.tools.size() == 1);
        CHECK(request.model == "small");
        CHECK(!has(request.system_prompt, "risky"));
        return assistant({use("risky")}, "tool_use");
    });
    model->say("Done").call("risky").say("Done");
    CHECK(pauses_until(ma::EndReason::completed, prompt()) == 1);
    CHECK(ran.empty());
    options.before_turn = nullptr;
    CHECK(prompt());
    CHECK(ran == Strings{"risky"});
}

TEST_CASE_FIXTURE(Pausing, "after a pause, the hook is asked again for a tool that it has put in") {
    bool gives_it_again = true;
    SUBCASE("and gives it") {}
    SUBCASE("and if it does not, the one that it had replaced stays away") { gives_it_again = false; }
    options.before_turn = [&](ma::Turn& turn) {
        if (turn.number != 1) return;
        turn.add("NOTE");
        if (turn.is_resumed && !gives_it_again) return;
        REQUIRE(turn.tools.find("risky"));
        turn.tools.add(
            turn.tools.find("risky")->wrap([&](auto&&...) { return ran.emplace_back("guarded"); }));
    };
    model->reply({use("job"), use("risky")}).say("Done");
    CHECK(pauses_until(ma::EndReason::completed, prompt()) == 1);
    CHECK(ran == (gives_it_again ? Strings{"guarded"} : Strings{}));
    CHECK(model->last_messages().size() == 4);
}

TEST_CASE("a change of tools, there and back, sends no stale thinking and drops no other") {
    Server server;
    server.fallback = [](Peer& peer, const Seen& seen) {
        const Json body = seen.body();
        const Json thought = {{"type", "thinking"}, {"thinking", ""}, {"signature", signature_after(body)}};
        const bool is_done = body["messages"].size() % 8 == 7;
        const Json action = is_done ? text_block("Done") : call_block("c", "echo", {{"text", "x"}});
        stream(events_for(Json::array({thought, action})))(peer, seen);
    };
    Lines store;
    const auto adjust = [&](ma::AgentOptions& options) {
        options.provider = ma::anthropic_provider(server.options());
        options.before_turn = [](ma::Turn& turn) {
            if (turn.number >= 3) turn.tools.add(ma::Tool("extra", "", [] { return "Ok"; }));
        };
    };
    for (int run = 0; run < 2; ++run) REQUIRE(Rig(adjust, store.open()).agent.prompt("Go"));
    std::vector<bool> has_thinking;
    for (const Seen& seen : server.requests()) {
        CHECK(!has_stale_thinking(seen.body()));
        has_thinking.push_back(has(seen.raw, "signature"));
    }
    CHECK(has_thinking == std::vector<bool>{false, true, false, true, false, true, false, true});
}

TEST_CASE("a tool's extra fields are sent, and a strict one's schema is as the API demands") {
    struct Args {
        std::uint8_t minimum = 0;
        void describe(ma::Params& p) { p.required("minimum", minimum); }
    };
    Server server;
    server.then(stream(events_for(Json::array({call_block("c", "rare", {{"minimum", 300}})}))));
    server.then(say("Done"));
    Rig rig([&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(server.options()); });
    const ma::Tool rare("rare", "", [](const Args& /*args*/) { return "Ok"; });
    rig.agent.set_tools({rare.with_extra({{"strict", true}, {"defer_loading", true}})});
    REQUIRE(rig.agent.prompt("Go"));
    const Json body = server.requests().front().body();
    CHECK(body["tools"][0] ==
          Json::parse(R"({"name": "rare", "description": "", "input_schema": {"type": "object",
        "properties": {"minimum": {"type": "integer"}}, "required": ["minimum"], "additionalProperties": false},
        "strict": true, "defer_loading": true})"));
    CHECK(!has(body["system"].dump(), "rare"));
    CHECK(has(server.requests().back().raw, "at most 255"));

    rig.agent.set_tools({rare.with_extra("strict")});
    CHECK(has(rig.agent.prompt("Go").error->message, "must be a JSON object"));
}
