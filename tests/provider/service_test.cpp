// What Anthropic's service does beyond the basics.
#include "wire.hpp"

namespace {

struct Service {
    ma::RunResult answered(const std::vector<Json>& replies) {
        for (const Json& reply : replies) server.then(respond(200, reply.dump()));
        rig.emplace(
            [&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(server.options()); },
            store.open());
        return rig->agent.prompt("Go");
    }

    Server server;
    Lines store;
    std::optional<Rig> rig;
};

}  // namespace

TEST_CASE_FIXTURE(Service,
                  "no call before the last fallback block runs, and the model that answered is recorded") {
    const auto fallback = [](const char* to) { return Json{{"type", "fallback"}, {"to", {{"model", to}}}}; };
    const Json content = {{{"type", "thinking"}, {"thinking", ""}, {"signature", "s"}},
                          text_block("Hm"),
                          call_block("a", "echo", {{"text", "first"}}),
                          fallback("second"),
                          {{"type", "server_tool_use"}, {"id", "open"}},
                          {{"type", "server_tool_use"}, {"id", "done"}},
                          {{"type", "web_search_tool_result"}, {"tool_use_id", "done"}},
                          call_block("b", "echo", {{"text", "second"}}),
                          fallback("third"),
                          call_block("c", "echo", {{"text", "third"}})};
    CHECK(answered({{{"model", "first"}, {"content", content}, {"stop_reason", "tool_use"}},
                    {{"content", "Ok"}, {"stop_reason", "end_turn"}}}));
    const ma::Message reply = rig->agent.messages().at(1);
    CHECK((rig->echoed == Strings{"third"} && reply.model == "third" && reply.content.size() == 6));
}

TEST_CASE_FIXTURE(Service,
                  "the last round gives the context's size, and a round that compacts adds to the cost") {
    const Json usage = Json::parse(R"({"input_tokens": 90000, "output_tokens": 30, "iterations": [
        {"type": "compaction", "input_tokens": 7}, {"type": "message", "input_tokens": 40000},
        {"type": "message", "input_tokens": 5000, "cache_read_input_tokens": 200, "output_tokens": 10},
        {"type": "advisor_message", "input_tokens": 45000}]})");
    CHECK(answered({{{"content", "Ok"}, {"stop_reason", "end_turn"}, {"usage", usage}}}).usage.input ==
          90007);
    CHECK(Rig(nullptr, store.open()).agent.context_size().tokens == 5210);
}

TEST_CASE_FIXTURE(Service,
                  "a host can tell a refusal's category, a broken schema, and thinking that took it all") {
    const Json details = {{"category", "cyber"}, {"explanation", "Because"}};
    const ma::Error refusal = *answered({{{"stop_reason", "refusal"}, {"stop_details", details}}}).error;
    CHECK((refusal.kind == ma::ErrorKind::refusal && refusal.type == "cyber" &&
           has(refusal.message, "Because")));
    CHECK(answered({{{"stop_reason", "schema_enforcement_failed"}}}).error->type ==
          "schema_enforcement_failed");
    const Json thought = Json::array({{{"type", "thinking"}, {"thinking", ""}, {"signature", "s"}}});
    CHECK(has(answered({{{"content", thought}, {"stop_reason", "max_tokens"}}}).error->message,
              "thinking used up"));
}

TEST_CASE("of a key and a token from the environment only the key is sent, with one warning") {
    const ScopedVariable key("ANTHROPIC_API_KEY", "k"), token("ANTHROPIC_AUTH_TOKEN", "t");
    Server server;
    server.fallback = say("Ok");
    ma::AnthropicOptions provider = server.options();
    provider.use_environment = true;
    provider.api_key = "";
    Rig rig([&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(provider); });
    CHECK((rig.agent.prompt("A") && rig.agent.prompt("B") && rig.all<ma::Warning>().size() == 1));
    CHECK((server.requests()[0].header("x-api-key") == "k" &&
           server.requests()[0].header("authorization").empty()));
    provider.api_key = provider.auth_token = "own";
    ask(provider);
    CHECK(server.requests().at(2).header("authorization") == "Bearer own");
}

TEST_CASE("a PDF is attached as a document") {
    Server server;
    server.fallback = say("Ok");
    ask(server.options(), {{ma::Role::user, {must(ma::attachment("a.pdf", "%PDF-1"))}}});
    const Json block = server.requests().at(0).body()["messages"][0]["content"][0];
    CHECK(
        (block["type"] == "document" && block["source"]["data"] == "JVBERi0x" && block["title"] == "a.pdf"));
    CHECK(has(ma::attachment("b.pdf", "%PDF-" + std::string(21 << 20, 'x')).error().message, "20 MiB"));
}

TEST_CASE("a stream of only a start and a stop is a whole reply, and without the stop it is none") {
    const Json message = {{"content", {call_block("a", "echo", {{"text", "x"}})}},
                          {"stop_reason", "tool_use"}};
    const std::string start = event({{"type", "message_start"}, {"message", message}});
    const Exchange done = answered_by({stream({start}), stream({start, event({{"type", "message_stop"}})})});
    CHECK(done.retries.size() == 1);
    CHECK(content_of(done) == message["content"]);
}

TEST_CASE_FIXTURE(Service, "the server's sandbox is named until it expires, also after a summary") {
    const auto in_sandbox = [](const char* id, const char* until) {
        return Json{{"content", "Ok"},
                    {"stop_reason", "end_turn"},
                    {"container", {{"id", id}, {"expires_at", until}}}};
    };
    const Json plain = {{"content", "Ok"}, {"stop_reason", "end_turn"}};
    const auto sent = [&] { return server.requests().back().body().value("container", "none"); };
    answered({in_sandbox("box", "2999-01-01T00:00:00.5Z")});
    for (int prompt = 0; prompt < 4; ++prompt) answered({plain});
    CHECK(sent() == "box");
    server.then(say("A summary"));
    REQUIRE(must(rig->agent.compact()).usage.output > 0);
    answered({in_sandbox("gone", "2020-01-01T00:00:00Z")});
    CHECK(sent() == "box");
    answered({plain});
    CHECK(sent() == "none");
}

TEST_CASE_FIXTURE(Service, "a toolset's name goes back with its call and with the result") {
    Json call = call_block("a", "echo", {{"text", "x"}});
    call["toolset_name"] = "browser";
    answered({{{"content", {call}}, {"stop_reason", "tool_use"}},
              {{"content", "Ok"}, {"stop_reason", "end_turn"}}});
    answered({{{"content", "Ok"}, {"stop_reason", "end_turn"}}});
    const Json messages = server.requests().back().body()["messages"];
    CHECK(messages[1]["content"][0] == call);
    CHECK(messages[2]["content"][0]["toolset_name"] == "browser");
}

TEST_CASE_FIXTURE(Service, "a reply carries the server's ids, in its event and in the session") {
    const Json reply = {{"id", "msg_1"}, {"content", "Ok"}, {"stop_reason", "end_turn"}};
    server.then(respond(200, reply.dump(), "request-id: req_1\r\n"));
    REQUIRE(answered({}));
    const Json told = ma::Event(rig->all<ma::MessageEvent>().back()).to_json()["data"];
    CHECK(told["response_id"] == "msg_1");
    CHECK(told["request_id"] == "req_1");
    const ma::Message saved = must(ma::Message::from_json(store.open().messages().back().to_json()));
    CHECK(saved.response_id + saved.request_id == "msg_1req_1");
}

TEST_CASE("the end of the request before is marked too, if the cache would not find it") {
    Server server;
    server.fallback = say("Ok");
    const auto provider = ma::anthropic_provider(server.options());
    std::vector<ma::Message> history = {user("First")};
    const auto marked_after = [&](std::size_t blocks) {
        history.push_back(assistant(std::vector<ma::Block>(blocks, ma::TextBlock{"A sentence."})));
        history.push_back(user("After " + std::to_string(blocks)));
        must(ask(*provider, history).reply);
        const Json body = server.requests().back().body();
        Strings marked;
        for (const Json& message : body["messages"]) {
            if (message["content"].back().contains("cache_control"))
                marked.push_back(message["content"][0]["text"]);
        }
        return marked;
    };
    CHECK(marked_after(18) == Strings{"After 18"});
    CHECK(marked_after(19) == Strings{"After 18", "After 19"});
    CHECK(marked_after(1) == Strings{"After 1"});
}

TEST_CASE("max_tokens is 128,000 on Anthropic's host and 32,000 on others, unless the host sets it") {
    AnthropicHost host;
    Server other;
    host.server.fallback = say("Ok");
    other.fallback = say("Ok");
    ma::AnthropicOptions options = host.options();
    ask(options);
    options.max_tokens = 32000;
    ask(options);
    ask(other.options());
    CHECK(host.server.requests().front().body()["max_tokens"] == 128000);
    CHECK(host.server.requests().back().body()["max_tokens"] == 32000);
    CHECK(other.requests().back().body()["max_tokens"] == 32000);
}

TEST_CASE("an image is estimated by its size") {
    const auto tokens_of = [](const std::string& file) {
        Rig rig;
        const std::int64_t before = rig.agent.context_size().tokens;
        must(rig.agent.replace_messages({{ma::Role::user, {must(ma::attachment("image", file))}}}));
        return rig.agent.context_size().tokens - before;
    };
    CHECK(tokens_of("GIF89a\x18\x01\x1D\0"s) == 10 * 2);
    CHECK(tokens_of("GIF89a\xA0\x0F\xA0\x0F\0"s) == 4784);
    const std::string metadata = "\xFF\xE1\xFF\xFF"s + std::string(0xFFFD, '\0');
    CHECK(tokens_of("\xFF\xD8"s + metadata + "\xFF\xC0\0\x11\x08\x04\x38\x07\x80"s) == 39 * 69);
}
