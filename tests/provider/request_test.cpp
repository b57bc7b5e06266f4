#include "wire.hpp"

// The messages of the request that is made from `history`.
static Json sent_for(const std::vector<ma::Message>& history) {
    Server server;
    server.then(say("Ok"));
    ma::AnthropicOptions options = server.options();
    options.prompt_caching = false;
    must(ask(options, history).reply);
    return turns_of(server.requests().at(0).body());
}

static ma::Message results(std::vector<ma::Block> blocks) { return {ma::Role::user, std::move(blocks)}; }

TEST_CASE("a request has the API's headers and fields, and cache marks in two places") {
    Server server;
    server.then(say("Ok"));
    ma::AnthropicOptions options = server.options();
    options.api_key = "key\n";
    options.auth_token = "token";
    const std::string text = "é\"\\\x01\x1F\x7F\t\r\n" + repeat("x", 5000);
    must(ask(options, {user("One"), assistant({ma::TextBlock{"Two"}}), user(text)}).reply);
    const Seen seen = server.requests().at(0);
    CHECK(seen.header("x-api-key") == "key");
    CHECK(seen.header("authorization") == "Bearer token");
    CHECK(seen.header("anthropic-version") == "2023-06-01");
    CHECK(seen.header("content-type") == "application/json");
    CHECK(seen.header("host") == "127.0.0.1:" + std::to_string(server.port()));
    CHECK(seen.headers.count("expect") == 0);
    Json body = seen.body();
    CHECK(body["messages"][2]["content"][0]["text"] == text);
    CHECK(body["messages"][2]["content"][0]["cache_control"]["type"] == "ephemeral");
    CHECK(!has(body["messages"][0].dump() + body["messages"][1].dump(), "cache_control"));
    body.erase("messages");
    CHECK(body.dump() ==
          R"({"model":"test-model","max_tokens":32000,"stream":true,)"
          R"("system":[{"type":"text","text":"Be good.","cache_control":{"type":"ephemeral"}}],)"
          R"("tools":[{"name":"echo","description":"Repeats","input_schema":{"type":"object"}}]})");
}

TEST_CASE("a base URL is taken as people type it") {
    Server server;
    server.fallback = say("Ok");
    ma::AnthropicOptions options = server.options();
    const std::map<std::string, std::string> paths = {
        {"", ""}, {"/", ""}, {"/v1", ""}, {"/v1//", ""}, {"/v1/messages", ""}, {"/a/b/", "/a/b"}};
    for (const auto& [typed, prefix] : paths) {
        options.base_url = server.url() + typed;
        must(ask(options).reply);
        CHECK(server.requests().back().line == "POST " + prefix + "/v1/messages HTTP/1.1");
    }
}

TEST_CASE("the host's headers and fields override ours, and its callback is asked at each attempt") {
    Server server;
    server.then(refuse(500, "api_error", "Oops"));
    server.fallback = say("Ok");
    ma::AnthropicOptions options = server.options();
    options.headers = {{"Anthropic-Version", "1999"}, {"Accept-Encoding", ""}, {"X-Token", "fixed"}};
    options.get_headers = [n = 0]() mutable { return ma::Headers{{"x-token", std::to_string(++n)}}; };
    options.extra_body = {{"max_tokens", 5}, {"system", nullptr}, {"tool_choice", {{"type", "auto"}}}};
    options.server_tools = {Json{{"type", "web_search_20250305"}, {"name", "web_search"}}};
    const auto provider = ma::anthropic_provider(options);
    must(ask(*provider).reply);
    const Seen seen = server.requests().at(1);
    CHECK(seen.header("anthropic-version") == "1999");
    CHECK(seen.header("x-token") == "2");
    CHECK(seen.body()["max_tokens"] == 5);
    CHECK(!seen.body().contains("system"));
    CHECK(seen.body()["tools"][1]["name"] == "web_search");

    must(provider->summarize({"m", "", {user("Sum up")}, {}}, nullptr, {}));
    CHECK(!has(server.requests().back().raw, "tool"));
}

TEST_CASE("the environment supplies defaults once, unless it is turned off") {
    Server server;
    server.fallback = say("Ok");
    const ma::AnthropicOptions isolated = server.options();
    const ScopedVariable url("ANTHROPIC_BASE_URL", server.url());
    const ScopedVariable key("ANTHROPIC_API_KEY", "from-env");
    const ScopedVariable custom("ANTHROPIC_CUSTOM_HEADERS", "A: 1\nAnthropic-Workspace-Id: w");
    const auto provider = ma::anthropic_provider();
    const ScopedVariable later("ANTHROPIC_API_KEY", "too-late");
    must(ask(*provider).reply);
    CHECK(server.requests().back().header("x-api-key") == "from-env");
    CHECK(server.requests().back().header("anthropic-workspace-id") == "w");
    must(ask(isolated).reply);
    CHECK(server.requests().back().header("x-api-key").empty());
    ma::AnthropicOptions own_token;
    own_token.auth_token = "mine";
    must(ask(own_token).reply);
    CHECK(server.requests().back().header("x-api-key").empty());
}

TEST_CASE("a broken history is repaired on the way out") {
    const Json sent =
        sent_for({assistant({thinking(""), ma::TextBlock{" \u00A0"}, use("echo", "{bad", "a.b"),
                             use("", {{"k", 1}}, "a.b"), use("echo", {{"k", 2}}, "lost"), thinking("last")}),
                  user("caf\xE9"), assistant({}),
                  results({ma::ToolResultBlock{"stray", "x"}, ma::ToolResultBlock{"a.b", "", true},
                           ma::ToolResultBlock{"a.b", " "}}),
                  assistant({ma::TextBlock{"End"}})});
    CHECK(broken_rule({{"model", "m"}, {"max_tokens", 1}, {"messages", sent}}) == "");
    REQUIRE(sent.size() == 5);
    CHECK(sent[1]["content"] ==
          Json::array({call_block("a_b", "echo", Json::object()), call_block("a_b_2", "unnamed", {{"k", 1}}),
                       call_block("lost", "echo", {{"k", 2}})}));
    CHECK(sent[2]["content"][0]["is_error"] == true);
    CHECK(sent[2]["content"][1].dump() == R"({"type":"tool_result","tool_use_id":"a_b_2"})");
    CHECK(has(sent[2]["content"][2].dump(), "outcome is unknown"));
    CHECK(sent[2]["content"][3] == text_block("caf\uFFFD"));
    CHECK(sent_for({}).at(0)["content"] == Json::array({text_block("Continue.")}));
}

TEST_CASE("an image gets its true type, and one that the API would refuse becomes a note") {
    const Json content = sent_for(
        {{ma::Role::user,
          {ma::ImageBlock{tiny_png, "image/jpeg"}, ma::ImageBlock{"bm90IGFuIGltYWdl", "image/png"},
           ma::ImageBlock{tiny_png.substr(0, 16) + repeat("A", 6 << 20), "image/png"}}}})[0]["content"];
    CHECK(content[0]["source"]["media_type"] == "image/png");
    CHECK(has(content[1].dump(), "left out"));
    CHECK(has(content[2].dump(), "over 5 MB"));
}

TEST_CASE("a paused turn is sent back last, and half of a server tool's pair is otherwise dropped") {
    const ma::Block search =
        ma::OpaqueBlock{{{"type", "server_tool_use"}, {"id", "s1"}, {"name", "web_search"}}};
    const ma::Block found = ma::OpaqueBlock{{{"type", "web_search_tool_result"}, {"tool_use_id", "s1"}}};
    const ma::Message paused = assistant({ma::TextBlock{"Looking"}, search}, "pause_turn");
    CHECK(sent_for({user("Hi"), paused}).back()["content"].back()["id"] == "s1");
    CHECK(
        sent_for({user("Hi"), paused, assistant({found, ma::TextBlock{"Found"}}), user("More")})[1]["content"]
            .size() == 4);
    CHECK(!has(sent_for({user("Hi"), paused, user("Never mind")}).dump(), "s1"));
    CHECK(
        !has(sent_for({user("Hi"), assistant({found, ma::TextBlock{"Found"}}), user("More")}).dump(), "s1"));
}

TEST_CASE("any history gives a valid request, and the same bytes whatever was sent before") {
    Server server;
    server.fallback = say("Ok");
    const auto used = ma::anthropic_provider(server.options());
    std::mt19937 random(2);
    const Strings ids = {"a", "a", "a_2", "b:1", ""};
    const Strings texts = {"", " ", "words", "\xFF"};
    std::vector<ma::Message> history;
    for (int round = 0; round < 600; ++round) {
        if (random() % 8 == 0) history.resize(random() % (history.size() + 1));
        ma::Message message{random() % 2 == 0 ? ma::Role::user : ma::Role::assistant};
        for (auto count = random() % 4; count > 0; --count) {
            const std::string id = random_text(random, ids, 1);
            const std::string text = random_text(random, texts, 1);
            const std::vector<ma::Block> kinds = {
                ma::TextBlock{text},
                use("echo", text, id),
                ma::ToolResultBlock{id, text, random() % 2 == 0, {{tiny_png, ""}}},
                ma::ToolResultBlock{id, text},
                thinking(text),
                ma::ImageBlock{tiny_png, ""},
                ma::OpaqueBlock{5}};
            message.content.push_back(kinds[random() % kinds.size()]);
        }
        history.push_back(message);
        must(ask(*used, history).reply);
        const Seen seen = server.requests().back();
        REQUIRE_MESSAGE(broken_rule(seen.body()) == "", seen.raw);
        if (round % 5 != 0) continue;
        must(ask(server.options(), history).reply);
        REQUIRE(server.requests().back().raw == seen.raw);
    }
}

TEST_CASE("text after results is a message of its own") {
    Server server;
    server.then(say("Ok"));
    must(ask(server.options(), {user("Go"), assistant({use("echo", {}, "a"), use("echo", {}, "b")}),
                                results({ma::ToolResultBlock{"a"}, ma::TextBlock{"Left"}}), user("Right")})
             .reply);
    const Json messages = server.requests().at(0).body()["messages"];
    REQUIRE(messages.size() == 4);
    CHECK((messages[2]["content"].size() == 2 && !has(messages[2].dump(), "Left")));
    CHECK((messages[3]["role"] == "user" && messages[3]["content"].size() == 2));
}

TEST_CASE("a summary gets the host's fields, except those that shape the answer") {
    Server server;
    server.then(say("Ok"));
    ma::AnthropicOptions options = server.options();
    options.extra_body =
        Json::parse(R"({"output_config": {"effort": "low", "format": {"type": "json_schema"}},
        "stop_sequences": ["."], "system": "Answer yes or no.", "mcp_servers": [], "provider": {"order": ["a"]}})");
    options.server_tools = {Json{{"type", "web_search_20250305"}, {"name", "web_search"}}};
    must(ma::anthropic_provider(options)->summarize({"m", "Sum up", {user("All")}, {}}, nullptr, {}));
    Json body = server.requests().at(0).body();
    body.erase("messages");
    CHECK(body == Json::parse(R"({"model": "m", "max_tokens": 32000, "stream": true,
        "system": [{"type": "text", "text": "Sum up"}], "output_config": {"effort": "low"}, "provider": {"order": ["a"]}})"));
}

TEST_CASE(
    "unsigned thinking goes back to the model that wrote it, also after a compaction, and never to "
    "Anthropic") {
    const Json thought = {{"type", "thinking"}, {"thinking", "MY-REASONING"}, {"signature", ""}};
    Server server;
    server.fallback = stream(events_for(Json::array({thought, text_block("Ok")})));
    const TempDir dir;
    const auto prompt = [&](const ma::AnthropicOptions& provider, const std::string& model, bool compact) {
        ma::AgentOptions options{ma::anthropic_provider(provider), model};
        options.compaction.keep_messages = 1;
        ma::Agent agent(options, must(ma::Session::open(dir / "s.jsonl")));
        if (compact) must(agent.compact());
        REQUIRE(agent.prompt("Go"));
    };
    const auto was_sent = [](const Server& to) { return has(to.requests().back().raw, "MY-REASONING"); };
    prompt(server.options(), "local", false);
    prompt(server.options(), "local", true);
    CHECK((was_sent(server) && has(server.requests().back().raw, "summary")));
    prompt(server.options(), "other", false);
    CHECK(!was_sent(server));

    AnthropicHost anthropic;
    anthropic.server.then(say("Ok"));
    prompt(anthropic.options(), "local", false);
    CHECK(!was_sent(anthropic.server));
}

TEST_CASE("Anthropic's own host gets the newer API version, and is asked to stream a call's input") {
    AnthropicHost anthropic;
    anthropic.server.fallback = say("Ok");
    ma::AnthropicOptions options = anthropic.options();
    const auto is_eager = [&] {
        must(ask(options).reply);
        return anthropic.server.requests().back().body()["tools"][0].value("eager_input_streaming", false);
    };
    CHECK(is_eager());
    CHECK(anthropic.server.requests().at(0).header("anthropic-version") == "2026-10-21");
    options.eager_input_streaming = false;
    CHECK(!is_eager());
}

TEST_CASE("max_tokens fits into what a named window has left") {
    const auto asked_for = [](std::int64_t window, const Json& extra = {}) {
        Server server;
        server.then(say("Ok"));
        ma::AnthropicOptions provider = server.options();
        provider.extra_body = extra;
        ma::AgentOptions options{ma::anthropic_provider(provider)};
        options.compaction.context_window = window;
        REQUIRE(ma::Agent(options).prompt(repeat("word ", 8000)));
        return server.requests().at(0).body()["max_tokens"].get<int>();
    };
    CHECK(asked_for(0) == 32000);
    CHECK(asked_for(200000) == 32000);
    CHECK((asked_for(32768) > 16000 && asked_for(32768) < 32768 - 10000));
    CHECK(asked_for(32768, {{"max_tokens", 50}}) == 50);
    CHECK(asked_for(32768, {{"thinking", {{"budget_tokens", 20000}}}}) == 20001);
}

TEST_CASE("effort and showing thinking are options, and effort joins a host's output_config") {
    Server server;
    server.then(say("Ok"));
    ma::AnthropicOptions options = server.options();
    options.effort = "low";
    options.show_thinking = true;
    options.extra_body = {{"output_config", {{"format", 1}}}};
    must(ask(options).reply);
    const Json body = server.requests().at(0).body();
    CHECK(body["output_config"].dump() == R"({"format":1,"effort":"low"})");
    CHECK(body["thinking"].dump() == R"({"type":"adaptive","display":"summarized"})");
}
