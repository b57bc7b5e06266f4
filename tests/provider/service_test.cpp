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
