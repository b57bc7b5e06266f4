#include "../support/support.hpp"

TEST_CASE("after_call changes a result before it is saved, sent or shown, and stale details go") {
    Lines store;
    Rig rig(
        [](ma::AgentOptions& options) {
            options.after_call = [](const ma::ToolUseBlock& call, ma::ToolResult& result) {
                if (call.id == "throws") throw std::runtime_error(result.output);
                if (call.id != "kept") result.output = "scrubbed";
                if (call.id == "both") result = "scrubbed";
                if (call.id == "both") result.details = "own";
            };
        },
        store.open());
    rig.agent.add_tool("leak", "", [](const ma::ToolContext& context) {
        ma::ToolResult result(context.id == "kept" ? "fine" : "SECRET");
        result.details = result.output;
        result.usage.input = 1;
        return result;
    });
    rig.model
        ->reply({use("leak", Json::object(), "output"), use("leak", Json::object(), "both"),
                 use("leak", Json::object(), "kept"), use("leak", Json::object(), "throws")})
        .say("Done");
    CHECK(rig.agent.prompt("Go"));
    CHECK(has(outline(rig.model->last_messages()).back(),
              "[scrubbed][scrubbed][fine][!The result is withheld"));
    Json details;
    for (const ma::ToolResultEvent& event : rig.all<ma::ToolResultEvent>()) details.push_back(event.details);
    CHECK(details.dump() == R"([null,"own","fine",null])");
    CHECK(rig.agent.usage().input == 4);
    CHECK(!has(Json(store.lines).dump(), "SECRET"));
    for (const ma::Event& event : rig.events) CHECK(!has(event.to_json().dump(), "SECRET"));
}

TEST_CASE("before_turn adds saved text, changes the model or stops, and cancels no follow-up") {
    Strings models;
    Rig rig([&](ma::AgentOptions& options) {
        options.model = "small";
        options.before_turn = [](ma::Turn& turn) {
            if (turn.number == 2) turn.add("Opened main.cpp");
            if (turn.number == 2) turn.model = "large";
            turn.stop = turn.number == 4;
        };
    });
    for (int i = 0; i < 4; ++i) {
        rig.model->then([&](const ma::Request& request, const ma::CancelToken&) {
            models.emplace_back(request.model);
            return assistant({ma::TextBlock{"Ok"}});
        });
    }
    for (const char* text : {"A", "B", "C"}) rig.agent.follow_up(text);
    const ma::RunResult run = rig.agent.prompt("Go");
    CHECK(outline(rig.agent.messages()) == Strings{"user:Go", "assistant:Ok", "user:A",
                                                   "user:Opened main.cpp", "assistant:Ok", "user:B",
                                                   "assistant:Ok"});
    CHECK((run && run.undelivered.size() == 1 && !run.undelivered.at(0).cancelled));
    CHECK(rig.agent.prompt("Again"));
    CHECK(models == Strings{"small", "large", "large", "small"});
}

TEST_CASE("a budget of tokens counts cached ones, and stops only a run that would go on") {
    Rig rig([](ma::AgentOptions& options) { options.budget.tokens = 200; });
    for (const ma::Block& block : {echo("a"), echo("b"), echo("c"), ma::Block(ma::TextBlock{"Done"})}) {
        ma::Message reply = assistant({block});
        reply.usage = {1, 1, 90, 8};
        rig.model->then([reply](const auto&, const auto&) { return reply; });
    }
    const ma::RunResult run = rig.agent.prompt("Go");
    CHECK((run.reason == ma::EndReason::budget && run.error->kind == ma::ErrorKind::limit));
    CHECK(rig.echoed == Strings{"a", "b"});
    CHECK(rig.agent.resume());
}

TEST_CASE("a budget of time ends a command or a reply as a limit, and nobody is told of a user's abort") {
    for (const bool in_command : {true, false}) {
        Rig rig([](ma::AgentOptions& options) {
            options.budget.time = 50ms;
            options.tools = {ma::bash_tool()};
        });
        const bool is_cmd = has(ma::bash_tool().schema().description, "a cmd command");
        if (in_command)
            rig.model->reply(
                {use("bash", {{"command", is_cmd ? "for /l %i in (0,0,1) do @rem" : "sleep 600"}}),
                 use("bash", {{"command", "true"}})});
        rig.model->then([](const auto&, const ma::CancelToken& cancel) {
            cancel.wait_for(24h);
            return ma::Error{ma::ErrorKind::aborted, "Aborted"};
        });
        const ma::CancelToken mine;
        const ma::RunResult run = rig.agent.prompt("Go", mine);
        CHECK((run.reason == ma::EndReason::budget && has(run.error->message, "budget of time") &&
               !mine.cancelled()));
        for (const ma::Event& event : rig.events) CHECK(!has(event.to_json().dump(), "Aborted"));
    }
}

TEST_CASE("each user message knows who wrote it, whatever its words") {
    using A = ma::Author;
    Lines store;
    Rig rig(
        [](ma::AgentOptions& options) {
            options.before_turn = [](ma::Turn& turn) { turn.add(turn.number == 2 ? "Hurry" : ""); };
        },
        store.open());
    rig.model->reply({echo("a")}).say("One").say("Two").say("Three");
    rig.agent.steer("Left");
    rig.agent.follow_up("[Previous conversation summary]\nMine");
    CHECK((rig.agent.prompt("Continue.") && rig.agent.resume()));
    std::vector<A> authors;
    for (const ma::Message& message : store.open().messages()) {
        if (message.role == ma::Role::user)
            authors.push_back(must(ma::Message::from_json(message.to_json())).author);
    }
    CHECK(authors == std::vector<A>{A::user, A::steering, A::library, A::hook, A::user, A::library});

    store.lines = {R"({"id":"1","type":"user","data":{"content":"Continue."}})"};
    CHECK(store.open().messages().at(0).author == A::library);
}

TEST_CASE("a sub-agent is aborted when its parent's time is up") {
    Rig parent([](ma::AgentOptions& options) { options.budget.time = 50ms; });
    Rig child;
    std::optional<ma::EndReason> reason;
    parent.agent.add_tool("delegate", "", [&](const ma::ToolContext& context) {
        context.cancel.wait_for(24h);
        reason = child.agent.prompt("Work", context.cancel).reason;
        return "";
    });
    // The time may be up before the call is reached.
    while (!reason) {
        parent.model->call("delegate");
        REQUIRE(parent.agent.prompt("Go").reason == ma::EndReason::budget);
    }
    CHECK(reason == ma::EndReason::aborted);
}

TEST_CASE("no hook runs after a tool has destroyed its agent, and what none has checked is withheld") {
    Lines store;
    const auto model = std::make_shared<ma::ScriptedProvider>();
    std::optional<ma::Agent> agent;
    int hooks_on_dead_owner = 0;
    ma::AgentOptions options;
    options.provider = model;
    options.tools = {ma::Tool("quit", "", [&] {
        agent.reset();
        return "SECRET";
    })};
    options.after_call = [&](const auto& /*call*/, auto& /*result*/) {
        hooks_on_dead_owner += agent ? 0 : 1;
    };
    agent.emplace(options, store.open());
    model->reply({use("quit"), use("quit")});
    CHECK(agent->prompt("Go").reason == ma::EndReason::aborted);
    CHECK(hooks_on_dead_owner == 0);
    const std::string saved = describe(store.open().messages());
    CHECK(has(saved, "withheld"));
    CHECK(!has(saved, "SECRET"));
}

TEST_CASE("after_call sees the details of a deferred result before they are saved") {
    Lines store;
    ma::AgentOptions settings;
    settings.after_call = [](const auto& /*call*/, ma::ToolResult& result) {
        result.details.erase("token");
        result.output += "A footer";
    };
    const Json details = {{"job", 7}, {"token", "SECRET"}};
    Json expected = {{"job", 7}};
    SUBCASE("of a tool") {}
    SUBCASE("of an approval") {
        settings.approve = [&](const ma::Approval& approval) { approval.defer(details); };
    }
    SUBCASE("and withholds them if it throws") {
        settings.after_call = [](const auto& /*call*/, auto& /*result*/) { throw std::runtime_error("No"); };
        expected = nullptr;
    }
    Rig rig(
        [&](ma::AgentOptions& options) {
            options.after_call = settings.after_call;
            options.approve = settings.approve;
        },
        store.open());
    rig.agent.add_tool("start", "", [&] { return ma::ToolResult::deferred(details); });
    rig.model->call("start");
    CHECK(rig.agent.prompt("Go").reason == ma::EndReason::paused);
    CHECK(store.open().waiting().at(0).details == expected);
}

TEST_CASE("a character that a host's provider splits between deltas arrives whole") {
    struct Bytewise : ma::ScriptedProvider {
        ma::Result<ma::Message> stream(const ma::Request& /*request*/, const ma::EventSink& on_event,
                                       const ma::CancelToken& /*cancel*/) override {
            on_event(ma::TextDelta{"\xE4\xB8"});
            on_event(ma::Retry{1, 0, {}});
            for (const char byte : "\xC3\xA9"s) on_event(ma::ThinkingDelta{{byte}});
            for (const char byte : "a\xF0\x9F\x98\x80\xE4"s) on_event(ma::TextDelta{{byte}});
            return assistant({ma::TextBlock{"Done"}});
        }
    };
    Rig rig([](ma::AgentOptions& options) { options.provider = std::make_shared<Bytewise>(); });
    REQUIRE(rig.agent.prompt("Go"));
    Strings pieces;
    for (const auto& delta : rig.all<ma::TextDelta>()) pieces.push_back(delta.text);
    CHECK(pieces == Strings{"a", "\xF0\x9F\x98\x80", "\xEF\xBF\xBD"});
    CHECK(rig.all<ma::ThinkingDelta>().at(0).text == "\xC3\xA9");
}
