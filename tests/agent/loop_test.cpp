#include <future>

#include "../support/support.hpp"

static ma::ScriptedProvider::Step costing(ma::Message reply, ma::Usage usage) {
    reply.usage = usage;
    return [reply](const ma::Request&, const ma::CancelToken&) { return reply; };
}

TEST_CASE_FIXTURE(Rig, "a plain answer completes the run") {
    model->say("Hello");
    const ma::RunResult run = agent.prompt("Hi");
    CHECK((run && !run.error));
    CHECK(run.message.text() == "Hello");
    CHECK(run.message.id == agent.session().leaf());
    CHECK(outline(agent.messages()) == Strings{"user:Hi", "assistant:Hello"});
}

TEST_CASE_FIXTURE(Rig, "one call gives its events in order") {
    model->reply({ma::TextBlock{"Hm"}, echo(repeat("é", 600))}).say("Done");
    CHECK(agent.prompt("Go"));
    CHECK(types() == Strings{"agent_start", "message", "turn_start", "text_delta", "tool_call_pending",
                             "message", "tool_call_start", "tool_call_end", "tool_result", "message",
                             "turn_end", "turn_start", "text_delta", "message", "turn_end", "agent_end"});
    CHECK(all<ma::ToolCallEnd>().at(0).output == repeat("é", 500));
    CHECK(events[2].to_json()["data"].dump() == R"({"turn":1,"max_turns":null})");
    CHECK(has(events.back().to_json()["data"].dump(), R"({"reason":"completed","text":"Done","usage":{)"));
    CHECK(events.back().to_json()["timestamp"] > 1.7e9);
}

TEST_CASE_FIXTURE(Rig, "several calls run in order, over several turns") {
    model->reply({echo("a"), echo("b")}).reply({echo("c")}, "end_turn").say("Done");
    CHECK(agent.prompt("Go"));
    CHECK(outline(model->last_messages()) ==
          Strings{"user:Go", "assistant:<echo><echo>", "user:[a][b]", "assistant:<echo>", "user:[c]"});
}

TEST_CASE_FIXTURE(Rig, "whatever goes wrong in a call becomes an error result") {
    agent.add_tool("boom", "", []() -> std::string { throw std::runtime_error("no luck \xFF"); });
    agent.add_tool("odd", "", []() -> std::string { throw 5; });
    model->reply({use("echo"), use("boom"), use("odd"), use("nope"), use("echo", "{\"te"), echo("fine")})
        .say("Done");
    CHECK(agent.prompt("Go"));
    CHECK(outline(agent.messages()).at(2) ==
          "user:[!Parameter validation failed:\n- text: required, but missing][!Tool execution error: no "
          "luck \uFFFD]"
          "[!Tool execution error: an exception of unknown type][!Unknown tool: nope. The tools are: echo, "
          "boom, odd]"
          "[!The arguments are not valid JSON, or not an object, so the call did not run: {\"te][fine]");
}

TEST_CASE("a tool's text is capped, and its progress, details, usage and stop reach the host") {
    Rig rig([](ma::AgentOptions& options) { options.max_tool_output = 10; });
    rig.agent.add_tool("sub", "", [](const ma::ToolContext& context) {
        context.progress("working");
        ma::ToolResult result(repeat("世", 100));
        result.details = {{"k", 1}};
        result.usage = {100, 20};
        result.stop = true;
        return result;
    });
    rig.model->then(costing(assistant({use("sub"), echo("after")}), {1, 2, 3, 4}))
        .then(costing(assistant({}), {5}));
    const ma::RunResult run = rig.agent.prompt("Go");
    CHECK(run);
    CHECK(outline(rig.agent.messages()).back() == "user:[世\n[truncated: 294 bytes omitted]\n世][after]");
    CHECK(rig.all<ma::ToolOutput>().at(0).text == "working");
    CHECK(rig.all<ma::ToolResultEvent>().at(0).details["k"] == 1);
    CHECK(run.usage.total() == 123);
    CHECK(run.usage.cache_write == 4);
    CHECK(rig.agent.prompt("Again").usage.total() == 5);
    CHECK(rig.agent.usage().total() == 128);
}

TEST_CASE("max_turns stops only a run that would go past it") {
    const auto run = [](int limit, int calling_turns, ma::EndReason reason, std::size_t requests) {
        Rig rig([&](ma::AgentOptions& options) { options.max_turns = limit; });
        for (int i = 0; i < calling_turns; ++i) rig.model->reply({echo("x")});
        rig.model->say("Done");
        CHECK(rig.agent.prompt("Go").reason == reason);
        CHECK(rig.model->request_count() == requests);
        CHECK(rig.all<ma::Warning>().size() == (reason == ma::EndReason::completed ? 0 : 1));
        CHECK(rig.echoed.size() == std::min(requests, static_cast<std::size_t>(calling_turns)));
    };
    run(10, 3, ma::EndReason::completed, 4);
    run(4, 3, ma::EndReason::completed, 4);
    run(5, 50, ma::EndReason::max_turns, 5);
    run(0, 300, ma::EndReason::completed, 301);
}

TEST_CASE_FIXTURE(Rig, "no call of a reply that was cut off runs, and three in a row end the run") {
    for (int i = 0; i < 5; ++i)
        i == 1 ? model->reply({echo("whole")}) : model->reply({echo("cut")}, "max_tokens");
    CHECK(agent.prompt("Go").reason == ma::EndReason::max_tokens);
    CHECK(model->request_count() == 5);
    CHECK(echoed == Strings{"whole"});
    CHECK(has(outline(agent.messages()).back(),
              "[!This call did not run, as the reply was cut off by max_tokens"));
}

TEST_CASE_FIXTURE(Rig, "an answer that was cut off ends the run, and resume asks for the rest") {
    model->reply({ma::TextBlock{"Half"}}, "max_tokens").say("Rest");
    CHECK(agent.prompt("Go").error->kind == ma::ErrorKind::limit);
    CHECK(agent.resume());
    CHECK(outline(agent.messages()) ==
          Strings{"user:Go", "assistant:Half", "user:Continue.", "assistant:Rest"});
}

TEST_CASE("a refusal, an unknown stop reason and a missing call end the run, and stay out of the history") {
    for (const std::string reason : {"refusal", "brand_new", "tool_use"}) {
        Rig rig;
        const ma::Block block = reason == "tool_use" ? ma::Block(ma::TextBlock{"Hm"}) : echo("never");
        rig.model->reply({block}, reason).reply({block}, reason);
        const ma::RunResult run = rig.agent.prompt("Go");
        CHECK(run.reason == ma::EndReason::error);
        CHECK(run.error->kind == (reason == "refusal" ? ma::ErrorKind::refusal : ma::ErrorKind::bad_reply));
        CHECK(rig.model->request_count() == (reason == "tool_use" ? 2 : 1));
        CHECK(outline(rig.agent.messages()) == Strings{"user:Go"});
        CHECK(rig.all<ma::ErrorEvent>().size() == 1);
    }
}

TEST_CASE_FIXTURE(Rig, "a paused turn is continued before any steering, a bounded number of times") {
    agent.on<ma::TurnEnd>([&](const auto& end) { end.turn == 1 ? agent.steer("Also") : void(); });
    model->reply({ma::TextBlock{"A"}}, "pause_turn").say("B").say("C");
    CHECK(agent.prompt("Go"));
    CHECK(outline(agent.messages()) ==
          Strings{"user:Go", "assistant:A", "assistant:B", "user:Also", "assistant:C"});
    for (int i = 0; i < 50; ++i) model->reply({ma::TextBlock{"A"}}, "pause_turn");
    CHECK(has(agent.prompt("Again").error->message, "paused"));
    CHECK(model->request_count() == 14);
}

TEST_CASE_FIXTURE(Rig,
                  "after an abort the remaining calls are answered without running, and the agent goes on") {
    agent.abort();  // while idle, it does nothing
    const auto unsubscribe = agent.on<ma::ToolCallEnd>([&](const auto&) { agent.abort(); });
    model->reply({echo("a"), echo("b")}).say("Back");
    const ma::CancelToken shared;
    CHECK(agent.prompt("Go", shared).reason == ma::EndReason::aborted);
    CHECK(!shared.cancelled());
    CHECK(outline(agent.messages()).back() == "user:[a][!Aborted by user]");
    CHECK(types().back() == "agent_end");
    unsubscribe();
    CHECK(agent.resume().message.text() == "Back");
}

TEST_CASE_FIXTURE(Rig, "a token that is already cancelled stops the run before any request") {
    const ma::CancelToken cancel;
    cancel.cancel();
    agent.steer("Waiting");
    const ma::RunResult run = agent.prompt("Go", cancel);
    CHECK(run.reason == ma::EndReason::aborted);
    CHECK((run.undelivered.at(0).text == "Waiting" && !run.undelivered[0].cancelled));
    CHECK(model->request_count() == 0);
}

TEST_CASE("steering comes after the batch, a follow-up at the end, from a callback or another thread") {
    for (const auto where : {std::launch::deferred, std::launch::async}) {
        Rig rig;
        rig.agent.on<ma::ToolCallStart>([&](const auto& call) {
            if (call.input["text"] != "a") return;
            std::async(where, [&] {
                rig.agent.follow_up("Cancelled");
                rig.agent.steer("Left");
                rig.agent.follow_up("Then");
                rig.agent.follow_up("Last");
                CHECK(rig.agent.messages().size() == 3);
            }).get();
        });
        rig.model->reply({echo("a"), echo("b")}).reply({echo("c")}).say("1").say("2").say("3");
        rig.agent.steer("Early");
        const std::vector<ma::QueuedMessage> left = rig.agent.prompt("Go").undelivered;
        CHECK((left.size() == 1 && left[0].text == "Cancelled" && left[0].cancelled));
        CHECK(outline(rig.agent.messages()) == Strings{"user:Go", "user:Early", "assistant:<echo><echo>",
                                                       "user:[a][b]", "user:Left", "assistant:<echo>",
                                                       "user:[c]", "assistant:1", "user:Then", "assistant:2",
                                                       "user:Last", "assistant:3"});
    }
}

TEST_CASE_FIXTURE(Rig,
                  "under a storm from another thread, each queued message is delivered or handed back once") {
    for (int i = 0; i < 3000; ++i) model->say("Ok");
    std::atomic<bool> done{false};
    std::thread storm([&] {
        for (int i = 0; i < 500; ++i) {
            i % 3 == 0 ? agent.steer("m" + std::to_string(i)) : agent.follow_up("m" + std::to_string(i));
            if (i % 7 == 0) agent.abort();
            agent.set_model("m" + std::to_string(agent.messages().size() + agent.session().tree().size()) +
                            std::to_string(agent.usage().input));
        }
        done = true;
    });
    Strings seen;
    for (bool last = false; !last;) {
        last = done;
        for (const auto& left : agent.prompt("Go").undelivered) seen.push_back(left.text);
    }
    storm.join();
    for (const ma::Message& message : agent.messages()) {
        if (message.text().front() == 'm') seen.push_back(message.text());
    }
    std::sort(seen.begin(), seen.end());
    CHECK(seen.size() == 500);
    CHECK(std::adjacent_find(seen.begin(), seen.end()) == seen.end());
}

TEST_CASE("a callback that throws at any event leaves the agent and its history usable") {
    for (int at = 0; at < 14; ++at) {
        Rig rig;
        const auto unsubscribe = rig.agent.subscribe([&, n = 0](const ma::Event&) mutable {
            if (n++ == at) throw std::runtime_error("oops");
        });
        rig.model->reply({echo("a")}).say("Done").say("Done");
        CHECK(rig.agent.prompt("Go").error->message == "A callback threw: oops");
        CHECK(rig.types().back() == "agent_end");
        unsubscribe();
        CHECK(rig.agent.prompt("Again"));
        CHECK(!has(describe(rig.agent.messages()), "unknown"));
    }
}

TEST_CASE_FIXTURE(Rig, "there is one run at a time, and setters apply from the next") {
    Strings seen;
    const auto note = [&](const ma::Request& request, const ma::CancelToken&) {
        seen.push_back(std::string(request.model) + "/" + std::string(request.system_prompt.substr(0, 3)) +
                       "/" + std::to_string(request.tools.size()));
        return assistant({seen.size() == 1 ? echo("a") : ma::TextBlock{"Ok"}});
    };
    model->then(note).then(note).then(note);
    agent.on<ma::ToolCallStart>([&](const auto&) {
        CHECK(agent.prompt("Nested").error->kind == ma::ErrorKind::busy);
        CHECK(agent.compact().error().kind == ma::ErrorKind::busy);
        CHECK(!agent.branch(""));
        CHECK(!agent.replace_messages({}));
        agent.set_model("new");
        agent.set_system_prompt("Own");
        agent.set_tools({});
    });
    CHECK(agent.prompt("Go"));
    CHECK(agent.prompt("Again"));
    CHECK(seen == Strings{"claude-sonnet-5-5/You/1", "claude-sonnet-5-5/You/1", "new/Own/0"});
}

TEST_CASE_FIXTURE(Rig, "a run that cannot begin says why, and adds nothing") {
    CHECK(agent.prompt(" \n").error->message == "The prompt is empty");
    CHECK(agent.prompt(std::vector<ma::Block>()).error->message == "The prompt is empty");
    CHECK(has(agent.resume().error->message, "nothing to resume"));
    agent.add_tool("bad name", "", [] { return ""; });
    CHECK(has(agent.prompt("Go").error->message, "Bad tool name \"bad name\""));
    agent.set_tools({ma::Tool({"raw", "", {{"type", "string"}}}, nullptr)});
    CHECK(has(agent.prompt("Go").error->message, "schema of the tool raw"));
    CHECK(agent.messages().empty());
}

TEST_CASE_FIXTURE(Rig, "resume goes on after the provider has failed or thrown") {
    model->fail({ma::ErrorKind::network, "Down"})
        .then([](const auto&, const auto&) -> ma::Message { throw std::runtime_error("Thrown"); })
        .say("Up");
    CHECK(agent.prompt({ma::TextBlock{"See"}, ma::ImageBlock{tiny_png, "image/png"}}).error->message ==
          "Down");
    CHECK(agent.resume().error->message == "Thrown");
    CHECK(agent.resume());
    CHECK(outline(agent.messages()) == Strings{"user:See", "assistant:Up"});
}

TEST_CASE("unsubscribing is safe inside the callback, twice, and after the agent has gone") {
    std::function<void()> unsubscribe;
    int calls = 0;
    {
        Rig rig;
        unsubscribe = rig.agent.subscribe([&](const ma::Event&) {
            ++calls;
            unsubscribe();
            unsubscribe();
        });
        rig.agent.prompt("Go");
    }
    unsubscribe();
    CHECK(calls == 1);
}

TEST_CASE("the loop runs without an Agent") {
    const auto model = std::make_shared<ma::ScriptedProvider>();
    model->say("One").say("Two");
    ma::Session session;
    must(session.append(user("Prepared")));
    const ma::LoopInput input;
    input.queue.follow_up("More");
    CHECK(ma::run_loop({model}, session, input));
    CHECK(outline(session.messages()) ==
          Strings{"user:Prepared", "assistant:One", "user:More", "assistant:Two"});
}

TEST_CASE("the default system prompt speaks only of the tools that the agent has") {
    const std::string full = ma::default_system_prompt(ma::coding_tools());
    CHECK(has(full, "\n- bash: Run a "));
    CHECK(std::count(full.begin(), full.end(), '\n') <= 13);
    CHECK(!has(ma::default_system_prompt({ma::read_tool()}), "bash"));
}

namespace {
struct OwnStruct {
    static constexpr std::string_view event_type = "text_delta";
    static constexpr std::string_view block_type = "text";
    int number = 7;
};
}  // namespace

TEST_CASE("a host's struct that has the type name of one of ours is never taken for it") {
    const ma::Event event = OwnStruct{};
    const ma::Block block = OwnStruct{};
    CHECK((!event.get_if<ma::TextDelta>() && !block.get_if<ma::TextBlock>()));
    CHECK((event.get_if<OwnStruct>()->number == 7 && block.get_if<OwnStruct>()->number == 7));
    CHECK(
        (!ma::Event(ma::TextDelta{}).get_if<OwnStruct>() && !ma::Block(ma::TextBlock{}).get_if<OwnStruct>()));
    CHECK(event.to_json()["data"].empty());
}

TEST_CASE("a callback may destroy its agent at any event, which aborts the run and ends the events") {
    for (int last = 1; last < 12; ++last) {
        const auto model = std::make_shared<ma::ScriptedProvider>();
        model->call("none").call("none").say("Done");
        auto agent = std::make_unique<ma::Agent>(ma::AgentOptions{model});
        int events = 0;
        agent->subscribe([&](const ma::Event&) {
            if (++events == last) agent.reset();
        });
        CHECK(agent->prompt("Go").reason == ma::EndReason::aborted);
        CHECK(events == last);
    }
}

TEST_CASE_FIXTURE(Rig, "an abort does not wait until all queued messages are delivered") {
    for (int i = 0; i < 100; ++i) agent.steer("Left");
    agent.on<ma::MessageEvent>(
        [&](const auto& event) { event.message.text() == "Left" ? agent.abort() : void(); });
    CHECK(agent.prompt("Go").undelivered.size() == 99);
}

TEST_CASE("a block or an event may derive from one of ours and from another base") {
    struct Tagged {
        std::vector<int> tags{1, 2, 3};
    };
    struct Note : Tagged, ma::TextBlock {};
    struct Alarm : Tagged, ma::Warning {};
    const ma::Block block = Note{{}, {"Hello"}};
    CHECK((block.get_if<ma::TextBlock>()->text == "Hello" && block.get_if<Note>()->tags.size() == 3));
    CHECK(!block.get_if<ma::ImageBlock>());
    CHECK(ma::Event(Alarm{{}, {"Hot"}}).to_json()["data"]["message"] == "Hot");
}

TEST_CASE("another provider serves from the next run on") {
    Rig rig;
    const auto other = std::make_shared<ma::ScriptedProvider>();
    rig.agent.on<ma::ToolCallEnd>([&](const ma::ToolCallEnd&) { rig.agent.set_provider(other); });
    rig.model->reply({echo("x")}).say("First");
    other->say("Second");
    CHECK(rig.agent.prompt("One").message.text() == "First");
    CHECK(rig.agent.prompt("Two").message.text() == "Second");
}
