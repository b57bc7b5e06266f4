#include <regex>

#include "wire.hpp"

static const Json rich_content =
    Json::array({{{"type", "thinking"}, {"thinking", "Hm, é."}, {"signature", "c2ln"}},
                 {{"type", "redacted_thinking"}, {"data", "b3BhcXVl"}},
                 text_block("naïve 世界 🙂 \"quoted\"\n\\ \"text\":\"}}"),
                 call_block("toolu_1", "echo", {{"z", 1}, {"a", "é\n"}})});

static std::string replaced(const std::string& text, const char* pattern, const char* with) {
    return std::regex_replace(text, std::regex(pattern), with);
}

TEST_CASE("a stream is assembled into blocks, usage and events") {
    const Exchange done = answered_by({stream(events_for(rich_content))});
    CHECK(content_of(done) == rich_content);
    CHECK(done.text == rich_content[2]["text"]);
    CHECK(done.pending == Strings{"echo"});
    CHECK(done.reply->stop_reason == "tool_use");
    CHECK(done.reply->model == "served");
    CHECK(done.reply->usage.input == 10);
    CHECK(done.reply->usage.output == 7);
    CHECK(done.reply->usage.cache_read == 3);
}

TEST_CASE("a stream split at any byte gives the same message, with each line ending") {
    Server server;
    const auto provider = ma::anthropic_provider(server.options());
    std::mt19937 random(1);
    for (const char* ending : {"\n", "\r\n", "\r"}) {
        const std::string whole = replaced(joined(events_for(rich_content, "", 24)), "\n", ending);
        for (std::size_t at = 1; at < whole.size(); ++at) {
            const std::size_t second = random() % 9;
            server.then(stream({whole.substr(0, at), whole.substr(at, second),
                                whole.substr(std::min(at + second, whole.size()))}));
            const Exchange done = ask(*provider);
            REQUIRE(content_of(done) == rich_content);
            REQUIRE(done.text == rich_content[2]["text"]);
        }
    }
}

TEST_CASE("every legal framing and each compatible dialect is taken") {
    const std::string plain = joined(events_for(rich_content));
    const std::vector<std::pair<const char*, const char*>> rewrites = {
        {"data: ", "data:"},
        {"event: \\w+\n", ""},
        {"\n\n",
         "\n\n: comment\nid: 4\nretry: 5\n\nevent: ping\ndata: not json\n\ndata: {\"type\":\"new\"}\n\n"},
        {"data: \\{", "data: {\ndata: "},
        {"\\}\n\n", "     }\n\n"},
        {"\"delta\":\\{\"type\":\"text_delta\",(.*)\\}\\}\n", "\"delta\":{$1,\"type\":\"text_delta\"}}\n"},
        {",\"input\":\\{\\}|,\"signature\":\"\"", ""},
        {"(event: content_block_stop\n.*\n\n)", "$1$1"},
        {"event: content_block_stop\n.*\n\n", ""},
        {"event: message_stop\n.*\n\n", "data: [DONE]\n\n"},
        {"\n\nevent: message_stop\n.*\n\n", ""},
        {"\"index\":\\d", "\"index\":0"},
        {"^event: message_start",
         "\xEF\xBB\xBF"
         "event: message_start"},
    };
    for (const auto& rewrite : rewrites) {
        CAPTURE(std::string(rewrite.first));
        const std::string changed = replaced(plain, rewrite.first, rewrite.second);
        REQUIRE(changed != plain);
        CHECK(content_of(answered_by({stream({changed})})) == rich_content);
    }
}

TEST_CASE("overlapping blocks are told apart by index, and content may come in a start event") {
    const auto start = [](int index, const Json& block) {
        return event({{"type", "content_block_start"}, {"index", index}, {"content_block", block}});
    };
    const auto delta = [](int index, const Json& body) {
        return event({{"type", "content_block_delta"}, {"index", index}, {"delta", body}});
    };
    const Exchange done = answered_by({stream(
        {start(0, text_block("A")), start(1, call_block("a", "echo", {{"k", 1}})), start(2, text_block("")),
         delta(2, {{"type", "text_delta"}, {"text", "C"}}), delta(0, {{"type", "text_delta"}, {"text", "B"}}),
         delta(0, {{"type", "citations_delta"}, {"citation", {{"url", "u"}}}}),
         delta(0, {{"type", "future_delta"}, {"text", "X"}}),
         event({{"type", "message_delta"}, {"delta", {{"stop_reason", "end_turn"}}}})})});
    CHECK(
        content_of(done).dump() ==
        R"([{"type":"text","text":"AB","citations":[{"url":"u"}]},{"type":"tool_use","id":"a","name":"echo","input":{"k":1}},{"type":"text","text":"C"}])");
    CHECK(done.reply->usage.total() == 0);
    CHECK(done.reply->model == "test-model");
}

TEST_CASE("plain JSON is taken, whether or not a stream was asked for") {
    const Json message = {
        {"content", rich_content}, {"stop_reason", "tool_use"}, {"usage", {{"input_tokens", 4}}}};
    for (const bool streaming : {true, false}) {
        Server server;
        server.then(respond(200, "\n " + message.dump()));
        ma::AnthropicOptions options = server.options();
        options.streaming = streaming;
        const Exchange done = ask(options);
        CHECK(content_of(done) == rich_content);
        CHECK(done.text == rich_content[2]["text"]);
        CHECK(server.requests()[0].body()["stream"] == streaming);
    }
}

TEST_CASE("lone surrogates and invalid UTF-8 in a reply are mended") {
    const Json content = Json::array(
        {text_block("aaa@bbb"), call_block("a", "echo", R"({"text":"\udc00 \\ud800 \ud83d\ude42"})")});
    for (const char* damage : {"\\ud83d", "\xE9"}) {
        const Json got =
            content_of(answered_by({stream({replaced(joined(events_for(content, "", 2)), "@", damage)})}));
        CHECK(got[0]["text"] == "aaa\uFFFDbbb");
        CHECK(got[1]["input"]["text"] == "\uFFFD \\ud800 🙂");
    }
}

TEST_CASE("a piece of a stream may have any escape at any place") {
    std::string text;
    for (const char* odd : {"\n", "\"", "\\", "\t", "\r", "\b", "\x01", "\\n", "\"}}", "é"}) {
        for (std::size_t gap = 0; gap < 34; ++gap) text += std::string(gap, 'a') + odd;
    }
    for (const std::size_t piece : {1U, 2U, 17U, 40U}) {
        CHECK(answered_by({stream(events_for(Json::array({text_block(text)}), "", piece))}).text == text);
    }
}

TEST_CASE("arguments that are not JSON are kept as a string") {
    CHECK(content_of(answered_by(
              {stream(events_for(Json::array({call_block("a", "echo", "{\"te")})))}))[0]["input"] == "{\"te");
}

TEST_CASE("arguments that were encoded twice are decoded, streamed or not") {
    const Json input = {{"text", "a \"b\"\n"}};
    const Json once = Json::array({call_block("a", "echo", input.dump())});
    const Json twice = Json::array({call_block("a", "echo", Json(input.dump()).dump())});
    for (const Handler& handler :
         {stream(events_for(twice)),
          respond(200, Json{{"content", once}, {"stop_reason", "tool_use"}}.dump())}) {
        CHECK(content_of(answered_by({handler}))[0]["input"] == input);
    }
}

TEST_CASE("an unfinished or broken reply is dropped whole and asked for again") {
    Strings half = events_for(Json::array({text_block("HALF"), call_block("a", "echo", {{"k", 1}})}));
    half.resize(half.size() - 2);
    const Handler cut = [&](Peer& peer, const Seen&) {
        peer.begin_stream();
        peer.chunk(joined(half));
        peer.hang_up();
    };
    for (const Handler& bad :
         {stream(half), cut, stream({joined(half), joined(events_for(rich_content))}),
          stream({joined(half), "data: {\"type\":\n\n", joined(events_for(Json::array()))}),
          stream({joined(half), event(error_body("overloaded_error", "Busy"))}),
          stream({joined(half), "data: {\"error\":\"upstream died\"}\n\n"}),
          stream({joined(half), event({{"type", "message_stop"}})}), respond(200, "<html>Hello</html>"),
          respond(200, "{\"content\":"), respond(200, ""),
          Handler([](Peer&peer, const Seen&) { peer.hang_up(); })}) {
        const Exchange done = answered_by({bad, say("Whole")});
        CHECK(content_of(done) == Json::array({text_block("Whole")}));
        CHECK(done.retries.size() == 1);
        CHECK(done.text == "Whole");
    }
}

TEST_CASE("a reply is finished at message_stop, although the body stays open or never pauses") {
    for (const bool flood : {false, true}) {
        Server server;
        server.then([&](Peer& peer, const Seen&) {
            peer.begin_stream();
            peer.chunk(joined(events_for(Json::array({text_block("Done")}))));
            while (flood && peer.chunk(repeat(": ping\n\n", 1000))) {
            }
            peer.stall();
        });
        ma::AnthropicOptions options = server.options();
        options.timeout = 0ms;
        CHECK(must(ask(options).reply).text() == "Done");
    }
}

TEST_CASE("text is passed on before the rest of the stream has come") {
    Server server;
    std::atomic<bool> shown{false};
    server.then([&](Peer& peer, const Seen&) {
        const Strings events = events_for(Json::array({text_block("firstlater")}));
        peer.begin_stream();
        peer.chunk(joined({events.begin(), events.begin() + 3}));
        wait_until([&] { return shown.load(); });
        peer.chunk(joined({events.begin() + 3, events.end()}));
        peer.chunk("");
    });
    Rig rig([&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(server.options()); });
    rig.agent.on<ma::TextDelta>([&](const auto&) { shown = true; });
    CHECK(rig.agent.prompt("Hi").message.text() == "firstlater");
    CHECK(rig.all<ma::TextDelta>().front().text == "first");
}

TEST_CASE("what is too large or too deep is refused without a retry") {
    const std::string mebibyte(1 << 20, 'x');
    const auto endless = [](const std::string& start, const std::string& piece) -> Handler {
        return [=](Peer& peer, const Seen&) {
            peer.begin_stream();
            for (peer.chunk(start); peer.chunk(piece);) {
            }
        };
    };
    const std::string deep = repeat("[", 100000);
    const std::vector<std::pair<Handler, std::string>> cases = {
        {endless("data: ", mebibyte), "a line larger"},
        {endless("\n", "data: " + mebibyte + "\n"), "an event larger"},
        {endless("{", mebibyte), "a reply larger"},
        {endless("\n", events_for(Json::array({text_block(mebibyte)}), "", mebibyte.size())[2]),
         "a reply larger"},
        {stream({"data: {\"a\":" + deep + "\n\n"}), "200 levels"},
        {stream(events_for(Json::array({call_block("a", "echo", deep)}), "", 50000)), "200 levels"},
        {[&](Peer& peer, const Seen&) { peer.send("HTTP/1.1 200 " + mebibyte + "\r\n\r\n"); }, "too long"},
        {[&](Peer& peer, const Seen&) { peer.send("HTTP/1.1 200 OK\r\nx: " + mebibyte); }, "too long"},
    };
    for (const auto& [handler, complaint] : cases) {
        const Exchange done = answered_by({handler});
        CHECK(error_of(done).kind == ma::ErrorKind::bad_reply);
        CHECK_MESSAGE(has(error_of(done).message, complaint), error_of(done).message);
        CHECK(done.retries.empty());
    }
}

TEST_CASE("a server's compaction, a call's caller and its container are saved and sent back") {
    const Json compaction = {{"type", "compaction"}, {"content", "Sum"}, {"encrypted_content", "c2Vj"}};
    Json call = call_block("a", "echo", {{"text", "x"}});
    call["caller"] = {{"type", "code_execution_20260120"}, {"tool_id", "s1"}};
    Strings events = events_for(Json::array({{{"type", "compaction"}, {"content", nullptr}}, call}));
    Json delta = compaction;
    delta["type"] = "compaction_delta";
    events.insert(events.begin() + 2,
                  event({{"type", "content_block_delta"}, {"index", 0}, {"delta", delta}}));
    events.insert(events.end() - 1,
                  event({{"type", "message_delta"}, {"delta", {{"container", {{"id", "box"}}}}}}));
    Server server;
    server.then(stream(events));
    server.fallback = say("Done");
    const TempDir dir;
    for (int life = 0; life < 3; ++life) {
        Rig rig(
            [&](ma::AgentOptions& options) {
                options.provider = ma::anthropic_provider(server.options());
                options.max_turns = 1;
            },
            must(ma::Session::open(dir / "s.jsonl")));
        life == 1 ? rig.agent.resume() : rig.agent.prompt("Go");
    }
    const Json second = server.requests().at(1).body();
    CHECK(second["messages"][1]["content"] == Json::array({compaction, call}));
    CHECK(second["container"] == "box");
    CHECK(!server.requests().at(2).body().contains("container"));
}

TEST_CASE("a stream that only pings for as long as the timeout gets a warning, and goes on") {
    std::atomic<bool> warned{false};
    Server server;
    server.fallback = [&](Peer& peer, const Seen&) {
        for (peer.begin_stream(); !warned && peer.chunk(event({{"type", "ping"}}));) {
        }
        peer.chunk(joined(events_for(Json::array({text_block("Late")}))));
        peer.chunk("");
    };
    ma::AnthropicOptions provider = server.options();
    provider.timeout = 100ms;
    provider.max_retries = 1000;  // on a busy machine the server may really fall silent
    Rig rig([&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(provider); });
    rig.agent.on<ma::Warning>([&](const auto&) { warned = true; });
    CHECK(rig.agent.prompt("Hi").message.text() == "Late");
    CHECK(has(rig.all<ma::Warning>().at(0).message, "nothing but pings"));
}

TEST_CASE("thinking, a call's input and a server's own call are told as they come, streamed or not") {
    Json content = rich_content;
    content.insert(
        content.begin() + 2,
        Json{{"type", "server_tool_use"}, {"id", "s1"}, {"name", "web_search"}, {"input", {{"query", "q"}}}});
    for (const Handler& handler :
         {stream(events_for(content)),
          respond(200, Json{{"content", content}, {"stop_reason", "tool_use"}}.dump())}) {
        Server server;
        server.then(handler);
        server.then(say("The end"));
        Rig rig(
            [&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(server.options()); });
        const ma::RunResult run = rig.agent.prompt("Go");
        std::string pieces;
        for (const ma::ThinkingDelta& delta : rig.all<ma::ThinkingDelta>()) pieces += delta.text;
        for (const ma::ToolInputDelta& delta : rig.all<ma::ToolInputDelta>())
            pieces += delta.id == "toolu_1" ? delta.json : "?";
        CHECK(pieces == "Hm, é." + rich_content[3]["input"].dump());
        REQUIRE(rig.all<ma::ServerToolCall>().size() == 1);
        CHECK(rig.all<ma::ServerToolCall>()[0].input["query"] == "q");
        CHECK(rig.all<ma::AgentEnd>().at(0).text == "The end");
        CHECK(rig.all<ma::AgentEnd>().at(0).usage.input == run.usage.input);
    }
}
