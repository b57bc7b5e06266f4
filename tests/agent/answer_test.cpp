#include "../support/support.hpp"

enum class Risk { low, high };
static void describe(ma::Params& p, Risk& risk) { p.names(risk, {{"low", Risk::low}, {"high", Risk::high}}); }

struct Assessment {
    Risk risk = Risk::low;
    std::uint8_t score = 0;
    void describe(ma::Params& p) {
        p.required("risk", risk);
        p.required("score", score);
    }
};

TEST_CASE_FIXTURE(Rig,
                  "a typed answer is found at the end of the reply, bare or in a fence, after any calls") {
    const std::string json = R"({"risk": "high", "score": "7"})";
    for (const std::string& reply : {json, "Like {this}:\n```json\n" + json + "\n```\n",
                                     R"(Not {"risk": "low"}, but)" + ("\n`" + json) + "`.",
                                     "It is 5\" [long:\n  "s + R"({"odd": "}\\\"[\\", )" + json.substr(1)}) {
        model->reply({echo("look")}).say(reply);
        const Assessment answer = must(agent.prompt_as<Assessment>("Judge"));
        CHECK(answer.risk == Risk::high);
        CHECK(answer.score == 7);
    }
    CHECK(has(agent.messages().at(0).text(), R"("enum":["low","high"])"));
    model->say("I found:\n[1,\n2].").say("high\n").say("42");
    CHECK(must(agent.prompt_as<std::vector<int>>("List")) == std::vector<int>{1, 2});
    CHECK(must(agent.prompt_as<Risk>("Rate")) == Risk::high);
    CHECK(must(agent.prompt_as<int>("Count")) == 42);
}

TEST_CASE_FIXTURE(Rig, "a bad answer goes back twice and then is an error, and nothing stays behind") {
    model->say("Looks fine").say(R"({"risk": "low", "score": 300})").say(R"({"risk": "low", "score": 3})");
    CHECK(must(agent.prompt_as<Assessment>("Judge")).score == 3);
    CHECK(has(agent.messages().at(2).text(), "not valid JSON"));
    CHECK(has(agent.messages().at(4).text(), "score: expected at most 255"));
    CHECK(all<ma::AgentEnd>().size() == 1);

    model->say("No").say("No").say("{}").say("Plain words");
    CHECK(has(agent.prompt_as<Assessment>("Judge").error().message, "risk: required, but missing"));
    CHECK(agent.prompt("Talk").message.text() == "Plain words");
    CHECK(outline(model->last_messages()).back() == "user:Talk");
}

TEST_CASE_FIXTURE(Rig, "a run that ends without its answer is an error, and loses no queued message") {
    agent.add_tool("quit", "", [] {
        ma::ToolResult result("Bye");
        result.stop = true;
        return result;
    });
    model->call("quit").say("One").say("Two");
    agent.follow_up("Later");
    CHECK(agent.prompt_as<int>("Count").error().kind == ma::ErrorKind::bad_reply);
    CHECK(agent.prompt_as<int>(" ").error().message == "The prompt is empty");
    CHECK(agent.prompt("Go").message.text() == "Two");
}

TEST_CASE_FIXTURE(Rig, "JSON that is followed by words is no answer") {
    const std::string quoted = R"({"risk": "low", "score": 1})";
    model->say("I cannot answer " + quoted + ", as it deletes the backups")
        .say("```json\n" + quoted + "\n```\nDone.");
    model->say(R"({"risk": "high", "score": 9})");
    CHECK(must(agent.prompt_as<Assessment>("Judge")).risk == Risk::high);
    model->say("That is not true").say("```\nfalse\n```");
    CHECK(!must(agent.prompt_as<bool>("Safe?")));
}

TEST_CASE_FIXTURE(Rig, "JSON that ends a sentence is no answer") {
    model->say("```json\n[12, 40]\n```\nLine 40 reads argv[2]").say("I found [3].").say("[12, 40]");
    CHECK(must(agent.prompt_as<std::vector<int>>("List")) == std::vector<int>{12, 40});
    CHECK(has(agent.messages().at(2).text(), "on its first line"));
}

TEST_CASE_FIXTURE(Rig, "JSON inside an object that lacks its end is no answer") {
    model->say(R"({"risk": "high", "score": 9, "if_saved":)"
               "\n"
               R"({"risk": "low", "score": 1})");
    model->say(
        "(It is\n~~~\n"
        R"({"risk": "high", "score": 9})"
        "\n~~~)");
    CHECK(must(agent.prompt_as<Assessment>("Judge")).risk == Risk::high);
}

TEST_CASE("the error of a typed answer names its limit, and has the cost of the run") {
    Rig rig([](ma::AgentOptions& options) { options.max_turns = 2; });
    ma::Message reply{ma::Role::assistant, {ma::TextBlock{"No"}}};
    reply.usage.output = 5;
    for (int i = 0; i < 2; ++i) rig.model->then([&](const auto&, const auto&) { return reply; });
    const ma::Error error = rig.agent.prompt_as<int>("Count").error();
    CHECK((json_name(error.kind) == "limit"s && error.type == "max_turns" && error.usage.output == 10));
}

TEST_CASE_FIXTURE(Rig, "an answer fits a schema of run time, and then the host's own check") {
    ma::AnswerSchema wanted{Json::parse(R"({"type": "array", "items": {"type": "integer"}, "minItems": 1})")};
    wanted.check = [](const Json& list, const ma::CancelToken&) { return list.empty() ? "Name one." : ""; };
    model->say(R"(["x"])").say("[]").say(R"(["4"])");
    const ma::RunResult run = agent.prompt_json({ma::TextBlock{"List"}}, wanted);
    CHECK(run.answer == Json::array({4}));
    CHECK(has(agent.messages().at(2).text(), "expected integer"));
    CHECK(has(agent.messages().at(4).text(), "Name one."));
    CHECK(agent.prompt_json({}, wanted).error->message == "The prompt is empty");

    model->say("[5]");
    CHECK(agent.resume_json(wanted).answer == Json::array({5}));
}

TEST_CASE_FIXTURE(Rig, "a schema that nobody would check in full is refused before any request") {
    const auto error_for = [&](const char* schema) {
        return agent.prompt_json({ma::TextBlock{"Go"}}, {Json::parse(schema)}).error.value().message;
    };
    CHECK(has(error_for(R"({"properties": {"a": {"items": {"pattern": "x"}}, "b": {}}})"), R"("pattern")"));
    CHECK(has(error_for(R"({"additionalProperties": {"$ref": "#"}})"), R"("$ref")"));
    CHECK(has(error_for("[]"), "must be a JSON object"));
    CHECK(agent.messages().empty());

    model->say(R"({"pattern": 1})");
    const Json schema = Json::parse(R"({"title": "T", "properties": {"pattern": {"type": "integer"}}})");
    CHECK(agent.prompt_json({ma::TextBlock{"Go"}}, {schema}).answer["pattern"] == 1);
}

TEST_CASE_FIXTURE(Rig, "null is an answer where the schema allows it") {
    model->say("```json\nnull\n```").say("null").say("3");
    const Json schema = Json::parse(R"({"type": ["integer", "null"]})");
    const ma::RunResult run = agent.prompt_json({ma::TextBlock{"Which line?"}}, {schema});
    CHECK((run && run.answer.is_null()));
    CHECK(must(agent.prompt_as<int>("Count")) == 3);
    CHECK(has(agent.messages().at(4).text(), "expected integer, got null"));
}
