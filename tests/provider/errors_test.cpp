#include <iomanip>

#include "wire.hpp"

TEST_CASE("the status decides what is retried, and the server may overrule it") {
    for (const int status : {408, 409, 429, 500, 502, 504, 529}) {
        CHECK(answered_by({refuse(status, "any", "prompt is too long"), say("Ok")}).reply);
    }
    for (const int status : {301, 307, 400, 401, 402, 403, 404, 413}) {
        const Exchange done =
            answered_by({refuse(status, "any", "overloaded", "location: /elsewhere\r\n"), say("Ok")});
        CHECK(error_of(done).status == status);
        CHECK(done.retries.empty());
    }
    CHECK(answered_by({refuse(400, "any", "no", "x-should-retry: true\r\n"), say("Ok")}).reply);
    CHECK(!answered_by({refuse(500, "any", "no", "x-should-retry: false\r\n"), say("Ok")}).reply);
    for (const std::string code :
         {"enforced_spend_limit_reached", "contract_spend_limit_reached", "ramp_limit_exceeded"}) {
        const Handler limited = respond(429, R"({"error":{"details":{"error_code":")" + code + "\"}}}");
        CHECK(bool(answered_by({limited, say("Ok")}).reply) == (code == "ramp_limit_exceeded"));
    }
    CHECK(!answered_by({stream({event(error_body("invalid_request_error", "no"))}), say("Ok")}).reply);
}

TEST_CASE("retries are bounded, double their delay, and stop early for a server that was never reached") {
    Server server;
    server.fallback = refuse(529, "overloaded_error", "Busy");
    ma::AnthropicOptions options = server.options();
    options.retry_delay = 1ms;
    const Exchange done = ask(options);
    REQUIRE(done.retries.size() == 6);
    for (const ma::Retry& retry : done.retries) {
        const double full = 0.001 * (1 << (retry.attempt - 1));
        CHECK((retry.delay >= full * 0.749 && retry.delay <= full));
    }
    CHECK(error_of(done).type == "overloaded_error");

    int port = 0;
    close_socket(listen_on_loopback(port, 1));
    options.base_url = "http://127.0.0.1:" + std::to_string(port);
    const Exchange nobody = ask(options);
    CHECK(nobody.retries.size() == 2);
    CHECK(error_of(nobody).message ==
          "Cannot connect to 127.0.0.1:" + std::to_string(port) + ": Connection refused");
}

TEST_CASE("retry-after is obeyed in each of its forms, up to ten minutes, and an abort ends the wait") {
    const auto delay_for = [](const std::string& headers) {
        Server server;
        server.then(refuse(429, "rate_limit_error", "Slow", headers + "\r\n"));
        ma::AnthropicOptions options = server.options();
        options.retry_delay = 500ms;
        const Exchange done = ask(*ma::anthropic_provider(options), {user("Hi")}, {}, true);
        CHECK(error_of(done).kind == ma::ErrorKind::aborted);
        return done.retries.at(0).delay;
    };
    CHECK(delay_for("Retry-After: 7") == 7);
    CHECK(delay_for("retry-after: 1.5") == 1.5);
    CHECK(delay_for("retry-after: 9\r\nretry-after-ms: 250") == 0.25);
    CHECK(delay_for("retry-after: 600") == 600);
    CHECK(delay_for("retry-after: 3\r\nretry-after-ms: 0") == 3);
    for (const char* useless : {"0", "soon", "-5", "nan", "Thu, 01 Jan 1970 00:00:00 GMT"}) {
        const double delay = delay_for("retry-after: "s + useless);
        CHECK((delay >= 0.375 && delay <= 0.5));
    }
}

TEST_CASE("a retry-after of more than ten minutes is final, and the error says how long it is") {
    const auto hint_for = [](const std::string& value) {
        Server server;
        server.fallback = refuse(503, "any", "Later", "retry-after: " + value + "\r\n");
        const Exchange done = ask(server.options(), {user("A"), assistant({ma::TextBlock{"B"}}), user("C")});
        CHECK(server.requests().size() == 1);
        return error_of(done).hint;
    };
    CHECK(hint_for("660") == "the server asks to wait 11 minutes (660 s)");
    CHECK(has(hint_for("18000"), " 5 hours"));
    CHECK(has(hint_for("777600"), " 9 days"));
    for (const char* distant : {"1e300", "Fri, 31 Dec 2066 23:59:59 GMT", "Friday, 31-Dec-66 23:59:59 GMT",
                                "Fri Dec  3 23:59:59 2066"}) {
        CHECK(has(hint_for(distant), " days"));
    }
}

TEST_CASE("an error carries kind, status, type, request id and hint, and never the key") {
    Server server;
    server.then(refuse(401, "authentication_error",
                       "bad key\nsk-ant-secret-1 or token-secret-2 or id=secret-3", "request-id: req_1\r\n"));
    ma::AnthropicOptions options = server.options();
    options.api_key = "sk-ant-secret-1";
    options.get_headers = [] {
        return ma::Headers{{"Authorization", "Bearer token-secret-2"}, {"Cookie", "id=secret-3"}};
    };
    const ma::Error error = error_of(ask(options));
    CHECK(error.kind == ma::ErrorKind::auth);
    CHECK(to_string(error) ==
          "bad key [redacted] or [redacted] or [redacted] (HTTP 401, authentication_error, request req_1); "
          "check "
          "ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN");
    CHECK(has(error_of(answered_by({refuse(404, "not_found_error", "model: old")})).hint, "retired"));
}

TEST_CASE("errors are understood however a server words them") {
    const auto message = [](const std::string& body) {
        return error_of(answered_by({respond(400, body)})).message;
    };
    CHECK(message(R"({"error":"just text"})") == "just text");
    CHECK(message(R"({"message":"flat"})") == "flat");
    CHECK(message(R"({"error":{"message":"Upstream","metadata":{"raw":"the cause"}}})") ==
          "Upstream: the cause");
    CHECK(message("<h1>Bad\n \xFF</h1>") == "<h1>Bad \uFFFD</h1>");
    CHECK(message("") == "The server gave no reason");
    CHECK(message(repeat("[", 1000000)).size() < 1100);
}

TEST_CASE("each server's overflow is recognised, and nothing else is taken for one") {
    const auto kind = [](int status, const std::string& text) {
        return error_of(answered_by({refuse(status, "any", text)})).kind;
    };
    for (const char* text :
         {"prompt is too long: 9 tokens > 8 maximum", "request exceeds the available context size",
          "Maximum Context Length is 8", "context window exceeded", "Prompt too long",
          "Prompt exceeds max length", "context window exceeds limit", "exceeded model token limit"}) {
        CHECK(kind(400, text) == ma::ErrorKind::context_overflow);
    }
    const Handler by_code =
        stream({R"(data: {"error":{"code":400,"message":"maximum context length"}})", "\n\n"});
    CHECK(error_of(answered_by({by_code})).kind == ma::ErrorKind::context_overflow);
    CHECK(kind(413, "anything") == ma::ErrorKind::context_overflow);
    CHECK(kind(400, "rate limit: prompt is too long for this minute") == ma::ErrorKind::api);
    CHECK(kind(403, "prompt is too long") == ma::ErrorKind::api);
}

TEST_CASE("a complaint about thinking or an image counts only if the request has one") {
    const auto kind = [](const std::string& text, const std::vector<ma::Message>& messages) {
        Server server;
        server.fallback = [&](Peer& peer, const Seen& seen) {
            (has(seen.raw, "Hi") ? refuse(400, "any", text) : say("Ok"))(peer, seen);
        };
        return error_of(ask(server.options(), messages)).kind;
    };
    const std::vector<ma::Message> both = {{ma::Role::user, {ma::ImageBlock{tiny_png, "image/png"}}},
                                           assistant({thinking("s"), ma::TextBlock{"Hi"}})};
    CHECK(kind("Invalid `signature` in `thinking` block", both) == ma::ErrorKind::stale_thinking);
    CHECK(kind("Could not process image", both) == ma::ErrorKind::bad_image);
    CHECK(kind("Invalid `signature` in `thinking` block", {user("Hi")}) == ma::ErrorKind::api);
    CHECK(kind("Could not process image", {user("Hi")}) == ma::ErrorKind::api);
}

TEST_CASE("a silent server times out and is asked again") {
    Server server;
    server.fallback = [](Peer& peer, const Seen&) { peer.stall(); };
    ma::AnthropicOptions options = server.options();
    options.timeout = 20ms;
    options.max_retries = 1;
    const Exchange done = ask(options);
    CHECK(done.retries.size() == 1);
    CHECK(error_of(done).message == "Timed out: the server was silent for 20 ms");
}

TEST_CASE("bad settings are named before anything is sent") {
    const auto complaint = [](const std::function<void(ma::AnthropicOptions&)>& adjust) {
        ma::AnthropicOptions options;
        options.use_environment = false;
        options.base_url = "http://127.0.0.1:1";
        adjust(options);
        const Exchange done = ask(options);
        CHECK(done.retries.empty());
        return to_string(error_of(done));
    };
    for (const char* url : {"localhost:80", "ftp://localhost", "http://", "http://localhost:0",
                            "http://localhost:x", "http://[::1", "http://local host"}) {
        CHECK(has(complaint([&](auto& o) { o.base_url = url; }), "Bad base URL \""s + url));
    }
    CHECK(!has(complaint([](auto& o) { o.base_url = "http://me:hunter2@localhost:x"; }), "hunter2"));
    CHECK(has(complaint([](auto& o) { o.base_url = ""; }), "No API key; set ANTHROPIC_API_KEY"));
    CHECK(complaint([](auto& o) { o.api_key = "a\r\nEvil: b"; }) ==
          "The header \"x-api-key\" has a character that HTTP forbids");
    CHECK(has(complaint([](auto& o) { o.max_tokens = -1; }), "max_tokens"));
    CHECK(has(complaint([](auto& o) { o.extra_body = 5; }), "extra_body"));
}

TEST_CASE("what the server has reported for a retried or aborted reply counts as usage") {
    const Strings events = events_for(Json::array({text_block("Half")}));
    Server server;
    server.then(stream({events[0]}));
    server.then([&](Peer& peer, const Seen&) {
        peer.begin_stream();
        peer.chunk(events[0] + events[1] + events[2]);
        peer.stall();
    });
    Rig rig([&](ma::AgentOptions& options) { options.provider = ma::anthropic_provider(server.options()); });
    rig.agent.on<ma::TextDelta>([&](const auto&) { rig.agent.abort(); });
    const ma::RunResult run = rig.agent.prompt("Go");
    CHECK(run.reason == ma::EndReason::aborted);
    CHECK((run.usage.input == 20 && run.usage.cache_read == 6 && rig.agent.usage().input == 20));
}

TEST_CASE("JSON with status 200 that is no reply is shown in the server's words, and is final") {
    for (const char* body :
         {R"({"code":401,"msg":"cl\u00e9 lapsed","success":false})", R"({"code":500,"msg":"clé lapsed"})",
          R"({"detail":[{"why":"clé lapsed"}]})", R"([{"error":{"code":503,"message":"clé lapsed"}}])",
          R"({"content":null,"base_resp":{"status_code":1004,"status_msg":"clé lapsed"}})",
          R"({"error":{"type":"their_own","message":"clé lapsed"}})", R"("clé lapsed")",
          "data: {\"code\":7,\"msg\":\"clé lapsed\"}\n\n"}) {
        CAPTURE(body);
        Server server;
        server.fallback = respond(200, body);
        const Exchange done = ask(server.options(), {user("A"), assistant({ma::TextBlock{"B"}}), user("C")});
        CHECK(has(error_of(done).message, "clé lapsed"));
        CHECK(server.requests().size() == 1);
    }
}

TEST_CASE("an error of a known type with status 200 is treated as that type") {
    for (const char* type : {"overloaded_error", "rate_limit_error", "api_error", "timeout_error"}) {
        const Exchange done = answered_by({refuse(200, type, "No", "retry-after-ms: 2\r\n"), say("Ok")});
        CHECK((done.reply && done.retries.at(0).delay == 0.002));
    }
    CHECK(error_of(answered_by({refuse(200, "authentication_error", "No")})).kind == ma::ErrorKind::auth);
}

TEST_CASE("an unknown error inside a stream is retried once, as each attempt is paid for") {
    Server server;
    const Strings events = events_for(Json::array({text_block("Half")}));
    server.fallback =
        stream({events[0], events[1], events[2], event(error_body("content_filter", "Blocked"))});
    CHECK(error_of(ask(server.options())).message == "Blocked");
    CHECK(server.requests().size() == 2);
}
