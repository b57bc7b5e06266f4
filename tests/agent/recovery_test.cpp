// Recovery through our own provider, against servers with rules and wordings of their own.
#include "../support/server.hpp"

namespace {

// A server that answers with `refusal` where `objects` says so, and an agent that can be restarted.
struct Picky {
    Picky() {
        server.fallback = [this](Peer& peer, const Seen& seen) {
            const Json body = seen.body();
            invalid += broken_rule(body).empty() ? 0 : 1;
            if (objects(seen)) {
                ++refusals;
                return refusal(peer, seen);
            }
            (body.contains("tools") && !has(seen.raw, "Summarise this") ? answer : summary)(peer, seen);
        };
    }
    ~Picky() { CHECK(invalid == 0); }

    // Each prompt opens the session anew.
    ma::RunResult prompt(const std::vector<ma::Block>& blocks) {
        rig.reset();
        rig.emplace(
            [&](ma::AgentOptions& options) {
                options.provider = ma::anthropic_provider(server.options());
                adjust(options);
            },
            must(ma::Session::open(dir / "s.jsonl")));
        return rig->agent.prompt(blocks);
    }
    ma::RunResult prompt(const std::string& text) { return prompt({ma::TextBlock{text}}); }

    void begin_with(const std::vector<ma::Message>& messages) const {
        must(must(ma::Session::open(dir / "s.jsonl")).replace_messages(messages));
    }
    std::string sent() const { return server.requests().back().raw; }
    std::string warnings() const {
        std::string all;
        for (const ma::Warning& warning : rig->all<ma::Warning>()) all += warning.message + "\n";
        return all;
    }

    // The rule of recovery. It returns the request.
    std::string check_nothing_is_lost() {
        objects = [](const Seen&) { return false; };
        answer = say("Ok");
        REQUIRE(prompt("Healthy again"));
        const Json body = server.requests().back().body();
        CHECK((body["max_tokens"] == 32000 && !has(sent(), "left out") && warnings().empty()));
        for (const ma::SessionEntry& entry : rig->agent.session().entries())
            CHECK((entry.type != "meta" || entry.data["type"] == "usage"));
        return sent();
    }

    std::function<bool(const Seen&)> objects = [](const Seen&) { return false; };
    Handler refusal = refuse(400, "any", "E1042");
    Handler answer = say("Ok");
    Handler summary = say("SUM");
    std::function<void(ma::AgentOptions&)> adjust = [](ma::AgentOptions&) {};
    std::atomic<int> refusals{0};
    std::atomic<int> invalid{0};
    TempDir dir;
    Server server;
    std::optional<Rig> rig;
};

const ma::Block picture = ma::ImageBlock{tiny_png, "image/png"};

bool has_picture(const Seen& seen) { return has(seen.raw, R"("type":"image")"); }

std::function<bool(const Seen&)> larger_than(std::size_t bytes) {
    return [bytes](const Seen& seen) { return seen.raw.size() > bytes; };
}

// A task, and `count` calls with results of `size` bytes.
std::vector<ma::Message> work(int count, std::size_t size) {
    std::vector<ma::Message> messages = {user("THE-TASK")};
    for (int i = 0; i < count; ++i) {
        const std::string id = "call" + std::to_string(i);
        messages.push_back(assistant({use("echo", Json::object(), id)}, "tool_use"));
        messages.push_back(
            {ma::Role::user,
             {ma::ToolResultBlock{id, "STEP-" + std::to_string(i) + "." + repeat("x", size)}}});
    }
    return messages;
}

std::function<bool(const Seen&)> holding(const std::string& text) {
    return [text](const Seen& seen) { return has(seen.raw, text); };
}

// Calls echo in its first replies.
Handler calls(int count) {
    return [made = std::make_shared<int>(), count](Peer& peer, const Seen& seen) {
        const Json call = call_block("c", "echo", {{"text", "NEW-" + std::to_string(++*made)}});
        stream(events_for(Json::array({*made > count ? text_block("Ok") : call})))(peer, seen);
    };
}

Handler blocked_half_way() {
    const Strings events = events_for(Json::array({text_block("Half")}));
    return stream({events[0], events[1], events[2], event(error_body("invalid_request_error", "No"))});
}

}  // namespace

TEST_CASE("an overflow in any words and with any status hides older results, and only from that server") {
    const Handler hang_up = [](Peer& peer, const Seen&) { peer.hang_up(); };
    for (const Handler& refusal :
         {refuse(400, "any", "E1"), refuse(403, "any", "E1"), refuse(413, "any", "E1"),
          refuse(429, "rate_limit_error", "E1"), refuse(500, "any", "E1"), hang_up}) {
        Picky picky;
        picky.refusal = refusal;
        picky.objects = larger_than(30000);
        picky.begin_with(work(8, 4000));
        picky.server.then([&](Peer& peer, const Seen& seen) { refuse(500, "any", "Reached")(peer, seen); });
        REQUIRE(picky.prompt("Go on"));
        CHECK(
            (has(picky.sent(), "THE-TASK") && has(picky.sent(), "STEP-7.") && !has(picky.sent(), "STEP-6.")));
        CHECK(has(picky.warnings(), "does not see older results"));
        CHECK(has(picky.check_nothing_is_lost(), "STEP-0."));
    }
}

TEST_CASE_FIXTURE(Picky, "a view holds for the run with one warning, and the next run tries it second") {
    begin_with(work(10, 4000));
    objects = larger_than(30000);
    answer = calls(3);  // the first goes to the probe
    REQUIRE(prompt("Go on"));
    CHECK((refusals == 2 && rig->all<ma::Warning>().size() == 1));
    CHECK((has(sent(), "NEW-2") && has(sent(), "NEW-3")));
    const ma::Message reply = rig->agent.messages().back();
    CHECK(reply.view == Json::parse(R"([["results",0,20]])"));
    CHECK(must(ma::Message::from_json(reply.to_json())).view == reply.view);

    REQUIRE(prompt("More"));
    CHECK((refusals == 4 && rig->agent.messages().back().view == reply.view));
}

TEST_CASE_FIXTURE(Picky, "a gateway with one bad node of two costs nothing") {
    begin_with(work(3, 4000));
    objects = [turn = 0](const Seen&) mutable { return ++turn % 2 == 1; };
    answer = calls(3);
    REQUIRE(prompt({picture}));
    CHECK((has(sent(), "STEP-0.") && has(sent(), tiny_png) && warnings().empty()));
    check_nothing_is_lost();
}

TEST_CASE_FIXTURE(Picky, "a server without vision is sent no image, and the next one is") {
    refusal = refuse(500, "api_error", "no projector");
    objects = has_picture;
    REQUIRE(prompt({picture, ma::TextBlock{"What is this?"}}));
    CHECK(has(warnings(), "images"));
    REQUIRE(prompt({picture}));
    CHECK(has(check_nothing_is_lost(), tiny_png));
}

TEST_CASE_FIXTURE(Picky, "one bad image costs no other, nor any text") {
    const std::string bad = tiny_png.substr(0, 16) + "QkFE";
    const ma::Block damaged = ma::ImageBlock{bad, "image/png"};
    objects = holding(bad);
    REQUIRE(prompt({picture, ma::TextBlock{"FIRST"}}));
    SUBCASE("if it is the newest") {
        refusal = respond(413, "<html>Request Entity Too Large</html>");
        REQUIRE(prompt({damaged}));
    }
    SUBCASE("if the server points at it") {
        refusal = respond(400, R"({"error":{"message":"No","details":{"error_code":"media_processing_failed",
                                   "paths":["messages.2.content.1"]}}})");
        REQUIRE(prompt({picture, damaged}));
        CHECK(has(server.requests().back().body()["messages"][2].dump(), tiny_png));
    }
    CHECK((has(sent(), tiny_png) && has(sent(), "FIRST")));
    CHECK(has(check_nothing_is_lost(), bad));
}

TEST_CASE_FIXTURE(Picky, "one image too many costs the older ones, and not the newest") {
    begin_with({{ma::Role::user, {picture, picture}}, assistant({ma::TextBlock{"Hm"}})});
    objects = [](const Seen& seen) { return seen.raw.find(tiny_png) != seen.raw.rfind(tiny_png); };
    REQUIRE(prompt({picture}));
    CHECK(has(server.requests().back().body()["messages"][2].dump(), tiny_png));
}

TEST_CASE_FIXTURE(Picky, "a document that is refused is left out") {
    objects = holding(R"("document")");
    REQUIRE(prompt({ma::OpaqueBlock{{{"type", "document"}}}, ma::TextBlock{"Read it"}}));
    CHECK(has(sent(), "An attachment is left out"));
}

TEST_CASE_FIXTURE(Picky, "an error that does not lie in the history stands, whatever it mentions") {
    REQUIRE(prompt({picture}));
    refusal = refuse(400, "any", "Invalid schema for resize_image");
    objects = [](const Seen&) { return true; };
    const ma::RunResult run = prompt("Again");
    CHECK((run.error->kind == ma::ErrorKind::api && has(run.error->message, "resize_image")));
    CHECK(refusals == 3);  // the request twice, and the probe
    const Json probe = server.requests().back().body();
    CHECK((probe["max_tokens"] == 16 && probe["tools"] == server.requests().at(0).body()["tools"]));
    CHECK(has(check_nothing_is_lost(), tiny_png));
}

TEST_CASE("an error about credentials or money is not looked into") {
    for (const auto& [status, type] : std::map<int, std::string>{
             {400, "billing_error"}, {401, "any"}, {402, "any"}, {403, "permission_error"}}) {
        Picky picky;
        picky.begin_with(work(1, 10));
        picky.refusal = refuse(status, type, "No");
        picky.objects = holding("THE-TASK");
        CHECK(picky.prompt("Go").error->status == status);
        CHECK(picky.server.requests().size() == 1);
    }
}

TEST_CASE_FIXTURE(Picky, "an outage that ends just after the retries costs nothing") {
    begin_with(work(3, 10));
    refusal = refuse(500, "api_error", "Down");
    objects = [&](const Seen&) { return refusals < 7; };
    REQUIRE(prompt("Go"));
    CHECK((has(sent(), "STEP-0.") && warnings().empty() && server.requests().size() == 8));
}

TEST_CASE("where the summary after an overflow is blank, refused or cut off, a view keeps the task") {
    for (const Handler& bad : {say(" "), refuse(400, "any", "No summaries"),
                               stream(events_for(Json::array({text_block("Ha")}), "max_tokens"))}) {
        Picky picky;
        picky.summary = bad;
        picky.refusal = refuse(400, "any", "prompt is too long");
        picky.objects = larger_than(30000);
        picky.begin_with(work(10, 4000));
        REQUIRE(picky.prompt("Go on"));
        CHECK((has(picky.sent(), "THE-TASK") && has(picky.warnings(), "The summary failed")));
        picky.check_nothing_is_lost();
    }
}

TEST_CASE_FIXTURE(Picky, "many results of one reply, and many unanswered prompts, do not stop a run") {
    std::vector<ma::Message> messages = {user("THE-TASK"), assistant({}, "tool_use"), {}};
    SUBCASE("results") {
        for (int i = 0; i < 80; ++i) {
            messages[1].content.push_back(use("echo", Json::object(), "c" + std::to_string(i)));
            messages[2].content.emplace_back(ma::ToolResultBlock{"c" + std::to_string(i), repeat("x", 2000)});
        }
    }
    SUBCASE("prompts") {
        messages.resize(1);
        messages.resize(900, user("Are you there? Please answer me."));
    }
    begin_with(messages);
    objects = larger_than(32768);
    REQUIRE(prompt("NEWEST"));
    CHECK(has(sent(), "NEWEST"));
}

TEST_CASE_FIXTURE(Picky, "a result with a forbidden phrase costs only that result") {
    std::vector<ma::Message> messages = work(8, 4000);
    messages.back().content = {ma::ToolResultBlock{"call7", "TABOO" + repeat("x", 4000)}};
    begin_with(messages);
    objects = holding("TABOO");
    REQUIRE(prompt("Go on"));
    CHECK((has(sent(), "STEP-0.") && has(warnings(), "the results that the server refused")));
    SUBCASE("and a healthy server gets it") { CHECK(has(check_nothing_is_lost(), "TABOO")); }
    SUBCASE("and a summary is made without it") {
        adjust = [](ma::AgentOptions& options) { options.compaction = {true, 0, 5000, 1}; };
        REQUIRE(prompt("More"));
        CHECK((has(sent(), "SUM") && rig->agent.messages().back().view.is_null()));
    }
}

TEST_CASE_FIXTURE(Picky, "a server that refuses max_tokens gets a lower one for the run") {
    objects = [](const Seen& seen) { return seen.body()["max_tokens"] > 8192; };
    SUBCASE("on a first prompt") { refusal = refuse(400, "any", "max_completion_tokens is too large"); }
    SUBCASE("as an overflow") {
        adjust = [](ma::AgentOptions& options) { options.compaction.enabled = false; };
        refusal = refuse(400, "any", "This model's maximum context length is 32768 tokens.");
    }
    answer = calls(2);
    REQUIRE(prompt("Go"));
    CHECK((refusals == 2 && server.requests().back().body()["max_tokens"] == 8000));
    CHECK((rig->all<ma::Warning>().size() == 1 && has(warnings(), "max_tokens")));
    check_nothing_is_lost();
}

TEST_CASE_FIXTURE(Picky, "a server that demands thinking with each call takes older calls as text") {
    objects = [](const Seen& seen) {
        return has(seen.raw, R"("tool_use")") && !has(seen.raw, R"("thinking")");
    };
    begin_with(work(2, 10));
    adjust = [](ma::AgentOptions& options) { options.compaction.enabled = false; };
    REQUIRE(prompt("Go on"));
    CHECK((has(sent(), "I called the tool echo") && has(sent(), "STEP-0.")));
}

TEST_CASE_FIXTURE(Picky, "signed thinking goes back only under the view that it was made under") {
    std::vector<ma::Message> messages = work(10, 4000);
    messages[1].content.insert(messages[1].content.begin(), thinking("OF-WHOLE"));
    begin_with(messages);
    objects = larger_than(30000);
    const Json thought = {{"type", "thinking"}, {"thinking", "Hm"}, {"signature", "OF-VIEW"}};
    answer = stream(events_for(Json::array({thought, text_block("Ok")})));
    REQUIRE((prompt("Go on") && prompt("More")));
    CHECK((has(sent(), "OF-VIEW") && !has(sent(), "OF-WHOLE")));
    const std::string whole = check_nothing_is_lost();
    CHECK((!has(whole, "OF-VIEW") && has(whole, "OF-WHOLE")));
}

TEST_CASE_FIXTURE(Picky,
                  "max_tokens long before the limit is a full window, unless a gateway has its own limit") {
    int output = 3;
    answer = [&](Peer& peer, const Seen& seen) {
        const bool full = seen.raw.size() > 30000;
        const Json usage = {{"input_tokens", seen.raw.size() / 4}, {"output_tokens", output}};
        respond(200, Json{{"content", full ? "So" : "Whole"},
                          {"stop_reason", full ? "max_tokens" : "end_turn"},
                          {"usage", usage}}
                         .dump())(peer, seen);
    };
    begin_with(work(10, 4000));
    SUBCASE("the history is to blame") { CHECK(prompt("Go on").message.text() == "Whole"); }
    SUBCASE("the prompt is") {
        CHECK(prompt(repeat("p", 40000)).reason == ma::EndReason::max_tokens);
        CHECK(server.requests().size() == 2);
    }
    SUBCASE("a gateway is") {
        output = 4096;
        CHECK(prompt("Go on").reason == ma::EndReason::max_tokens);
        CHECK(server.requests().size() == 1);
    }
    CHECK(has(check_nothing_is_lost(), "STEP-0."));
}

TEST_CASE_FIXTURE(Picky, "with views or compaction turned off, an overflow is an error") {
    begin_with(work(10, 4000));
    objects = larger_than(30000);
    SUBCASE("views") {
        adjust = [](ma::AgentOptions& options) { options.views = false; };
        CHECK(prompt("Go on").error->message == "E1042");
        CHECK(server.requests().size() == 1);
    }
    SUBCASE("compaction") {
        adjust = [](ma::AgentOptions& options) { options.compaction.enabled = false; };
        CHECK(prompt("Go on").error->kind == ma::ErrorKind::api);
        for (const Seen& seen : server.requests()) CHECK(!has(seen.raw, "left out"));
    }
}

TEST_CASE_FIXTURE(Picky,
                  "a reply that is blocked half way is paid for twice at most, and within the budget") {
    begin_with(work(3, 10));
    objects = holding("THE-TASK");
    refusal = blocked_half_way();
    SUBCASE("twice") {
        CHECK(prompt("Go on").error->message == "No");
        CHECK(refusals == 2);
    }
    SUBCASE("the budget") {
        adjust = [](ma::AgentOptions& options) { options.budget.tokens = 1; };
        CHECK(prompt("Go on").reason == ma::EndReason::budget);
        CHECK(refusals == 1);
    }
}

TEST_CASE_FIXTURE(Picky, "a server that takes nothing but the probe gets 16 more requests at most") {
    std::vector<ma::Message> messages = work(3, 10);
    messages[0].content.push_back(picture);
    begin_with(messages);
    objects = [](const Seen& seen) { return seen.body()["max_tokens"] != 16; };
    CHECK(prompt({picture}).error->kind == ma::ErrorKind::api);
    CHECK(server.requests().size() == 17);
    check_nothing_is_lost();
}

TEST_CASE_FIXTURE(Picky, "the limits of an older file, and a view that makes no sense, are ignored") {
    const Json limits = {
        {"type", "limits"}, {"model", "claude-sonnet-5-5"}, {"max_tokens", 500}, {"no_images", true}};
    const double now = ma::Event(ma::AgentStart{}).timestamp();
    const char* reply = R"({"id":"3","type":"assistant","data":{"content":"Hm",
        "view":[7,["all",99,99],["block",9,9],["results",-1,2],["later",0,1],["all_but_words",0,0]]}})";
    dir.write("s.jsonl", Json{{"id", "1"}, {"type", "meta"}, {"data", limits}, {"timestamp", now}}.dump() +
                             "\n" + R"({"id":"2","type":"user","data":{"content":"TABOO"}})" + "\n" +
                             Json::parse(reply).dump());
    SUBCASE("by a healthy server") {
        REQUIRE(prompt({picture}));
        CHECK((has(sent(), tiny_png) && has(sent(), "TABOO") && has(sent(), "32000")));
    }
    SUBCASE("by one that refuses") {
        objects = holding("TABOO");
        REQUIRE(prompt("NEWEST"));
        CHECK(has(sent(), "NEWEST"));
    }
}

TEST_CASE_FIXTURE(Picky, "two faults that have the same words are both found") {
    begin_with({user("TABOO"), assistant({ma::TextBlock{"Hm"}})});
    objects = [](const Seen& seen) { return has_picture(seen) || has(seen.raw, "TABOO"); };
    REQUIRE(prompt({picture, ma::TextBlock{"NEWEST"}}));
    CHECK(has(sent(), "NEWEST"));
}

TEST_CASE_FIXTURE(Picky, "the words that a summary carries can be left out, if the prompt is among them") {
    std::vector<ma::Message> history = work(4, 10);
    history[0] = user("TABOO");
    begin_with(history);
    rig.emplace(
        [&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(server.options()); },
        must(ma::Session::open(dir / "s.jsonl")));
    must(rig->agent.compact());
    objects = [](const Seen& seen) { return has(seen.raw, "TABOO"); };
    CHECK((rig->agent.resume() && has(sent(), "SUM")));
    CHECK(has(rig->agent.messages().at(0).text(), "TABOO"));
}

TEST_CASE("the last request of a turn has the least view and the least max_tokens") {
    struct Cramped : ma::ScriptedProvider {
        int requested_max_tokens() const override { return 32000; }
        ma::Result<ma::Message> complete(const ma::Request& request, const ma::CancelToken& cancel) override {
            const bool fits = request.max_tokens == 4000 && !has(request.messages.back().text(), "STEP") &&
                              has(request.messages[0].text(), "The conversation is left out");
            if (!fits) return ma::Error{ma::ErrorKind::context_overflow, "Too long"};
            return ScriptedProvider::complete(request, cancel);
        }
        ma::Result<ma::Message> summarize(const ma::Request& /*request*/, const ma::EventSink& /*on_event*/,
                                          const ma::CancelToken& /*cancel*/) override {
            if (++summaries < 7) return ma::Error{ma::ErrorKind::context_overflow, "Too long"};
            return assistant({ma::TextBlock{"SUM"}});
        }
        int summaries = 0;
    };
    const auto model = std::make_shared<Cramped>();
    model->say("Done");
    Rig rig([&](ma::AgentOptions& options) { options.provider = model; });
    must(rig.agent.replace_messages(work(40, 4000)));
    CHECK(rig.agent.resume());
    CHECK(model->summaries == 7);
}

TEST_CASE("a host's provider that obeys max_tokens gets a lower one after an overflow, for the run") {
    struct Obedient : ma::ScriptedProvider {
        int requested_max_tokens() const override { return 32000; }
        ma::Result<ma::Message> complete(const ma::Request& request, const ma::CancelToken& cancel) override {
            limits.push_back(request.max_tokens);
            if (request.max_tokens != 8000) return ma::Error{ma::ErrorKind::context_overflow, "Too long"};
            return ScriptedProvider::complete(request, cancel);
        }
        std::vector<int> limits;
    };
    const auto model = std::make_shared<Obedient>();
    model->reply({echo("a")}).say("Done");
    Rig rig([&](ma::AgentOptions& options) { options.provider = model; });
    CHECK(rig.agent.prompt("Go"));
    CHECK(model->limits == std::vector<int>{0, 16000, 8000, 8000});
    rig.agent.prompt("More");
    CHECK(model->limits.at(4) == 0);
}

TEST_CASE_FIXTURE(Rig, "when the model declines, the error names the entry to branch to") {
    model->reply({}, "refusal").say("Hello").reply({}, "refusal").reply({echo("a")}).reply({}, "refusal");
    CHECK(has(agent.prompt("Bad").error->hint, "the start"));
    must(agent.branch(""));
    const std::string good = agent.prompt("Hi").message.id;
    CHECK(has(agent.prompt("Bad").error->hint, "branch to before it: the entry " + good));
    must(agent.branch(good));
    const std::string hint = agent.prompt("Read something bad").error->hint;
    CHECK(has(hint, agent.messages().at(2).id));
}

TEST_CASE_FIXTURE(
    Rig, "a reply to a result that has only thinking is asked for again once, and silence is warned of") {
    model->reply({echo("a")}).reply({thinking("s")}).say("Recovered");
    CHECK(agent.prompt("Go").message.text() == "Recovered");
    CHECK(all<ma::Warning>().empty());
    model->reply({echo("b")}).reply({ma::TextBlock{"\n"}}).reply({thinking("s")});
    CHECK(agent.prompt("Go"));
    model->reply({echo("c")}).reply({});
    CHECK(agent.prompt("Go"));
    CHECK((model->request_count() == 8 && all<ma::Warning>().size() == 2));
}

TEST_CASE_FIXTURE(Picky, "a bad image behind an overflow does not end the search") {
    begin_with(work(10, 4000));
    objects = [](const Seen& seen) { return seen.raw.size() > 30000 || has_picture(seen); };
    refusal = [](Peer& peer, const Seen& seen) {
        (seen.raw.size() > 30000 ? refuse(413, "any", "Too large") : refuse(400, "any", "Bad image"))(peer,
                                                                                                      seen);
    };
    CHECK(prompt({picture, ma::TextBlock{"Go on"}}));
}

TEST_CASE("summaries that are too long, whole and under a view, stay within the turn's 14 further requests") {
    struct Full : ma::ScriptedProvider {
        ma::Result<ma::Message> complete(const ma::Request& /*request*/,
                                         const ma::CancelToken& /*cancel*/) override {
            ++requests;
            return ma::Error{ma::ErrorKind::context_overflow, "Too long"};
        }
        int requests = 0;
    };
    std::vector<ma::Message> history = work(40, 4000);
    history.push_back(assistant({ma::TextBlock{"Done"}}));
    history.back().view = Json::parse(R"([["thinking",0,2]])");
    const auto model = std::make_shared<Full>();
    Rig rig([&](ma::AgentOptions& options) { options.provider = model; });
    must(rig.agent.replace_messages(history));
    CHECK(!rig.agent.prompt("Go on"));
    CHECK(model->requests <= 15);
    CHECK(model->requests >= 13);
}

TEST_CASE_FIXTURE(Picky, "each of the late steps keeps something that the next would lose") {
    std::vector<ma::Message> history = work(3, 10);
    history.insert(history.begin(), {user("A-CONSTRAINT"), assistant({ma::TextBlock{"A-PLAN"}})});
    begin_with(history);
    std::string kept;
    SUBCASE("two faults at once leave the model its own words") {
        objects = [](const Seen& seen) { return has(seen.raw, "STEP-0") || has(seen.raw, R"("tool_use")"); };
        kept = "A-PLAN";
    }
    SUBCASE("a limit on messages leaves it the user's") {
        objects = [](const Seen& seen) { return seen.body()["messages"].size() > 1; };
        kept = "A-CONSTRAINT";
    }
    SUBCASE("a filter on those leaves it the prompt's image") {
        objects = holding("A-CONSTRAINT");
        kept = tiny_png;
    }
    SUBCASE("a max_tokens that the server does not name costs no content") {
        objects = [](const Seen& seen) { return seen.body()["max_tokens"] > 8192; };
        kept = tiny_png;
    }
    REQUIRE(prompt({ma::TextBlock{"Go on"}, picture}));
    CHECK(has(sent(), kept));
}
