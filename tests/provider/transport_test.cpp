#include "wire.hpp"

namespace {

// Answers without a socket.
ma::Result<> answer(ma::HttpReceiver& receiver, int status, const std::string& body) {
    receiver.on_head(status, {{"Request-Id", "req_7"}});
    for (const char byte : body) receiver.on_body({&byte, 1});
    return {};
}

ma::AnthropicOptions through(ma::Transport transport) {
    ma::AnthropicOptions options;
    options.use_environment = false;
    options.retry_delay = 0ms;
    options.transport = std::move(transport);
    return options;
}

}  // namespace

TEST_CASE("a host's transport keeps repair, SSE and retries, and needs no key") {
    int attempts = 0;
    const Exchange done =
        ask(through([&](const ma::HttpRequest& request, ma::HttpReceiver& receiver, const ma::CancelToken&) {
                CHECK(request.url == "https://api.anthropic.com/v1/messages");
                CHECK(broken_rule(Json::parse(request.body)) == "");
                if (++attempts == 1) return ma::Result<>(ma::Error{ma::ErrorKind::network, "Down"});
                if (attempts == 2) return answer(receiver, 529, "Busy");
                return answer(receiver, 200, joined(events_for(Json::array({text_block("Hello")}))));
            }),
            {assistant({use("echo", {}, "no result")})});
    CHECK((done.text == "Hello" && done.retries.size() == 2));
    CHECK(done.retries.at(1).error.request_id == "req_7");
}

TEST_CASE("a transport's other errors and exceptions are not retried") {
    const Exchange refused = ask(through([](auto&&...) {
        return ma::Error{ma::ErrorKind::tls, "No trust"};
    }));
    CHECK((error_of(refused).kind == ma::ErrorKind::tls && refused.retries.empty()));
    CHECK(error_of(ask(through([](auto&&...) -> ma::Result<> {
              throw std::runtime_error("oops");
          }))).message == "oops");
}

TEST_CASE("a wrapper may change the URL, the headers and the body, and the next request is none the worse") {
    Server server;
    server.fallback = say("Ok");
    const std::string base = server.options().base_url;
    const auto provider = ma::anthropic_provider(
        through([&, next = ma::http_transport({false})](ma::HttpRequest request, ma::HttpReceiver& receiver,
                                                        const ma::CancelToken& cancel) {
            Json body = Json::parse(request.body);
            request.url = base + "/models/" + body.value("model", "") + ":streamRawPredict";
            body.erase("model");
            request.body = body.dump();
            request.headers["Authorization"] = std::to_string(request.body.size());
            return next(request, receiver, cancel);
        }));
    std::vector<ma::Message> history = {user("One"), assistant({ma::TextBlock{"Two"}}), user("Three")};
    for (int i = 0; i < 2; ++i) CHECK(ask(*provider, history).text == "Ok");
    const Seen seen = server.requests().at(1);
    CHECK(seen.line == "POST /models/test-model:streamRawPredict HTTP/1.1");
    CHECK(seen.header("authorization") == std::to_string(seen.raw.size()));
    CHECK((seen.raw == server.requests().at(0).raw && !seen.body().contains("model")));
}

TEST_CASE("the default timeouts are 5 minutes of silence, 15 for an unstreamed reply, and 10 s to connect") {
    std::chrono::milliseconds seen{};
    ma::AnthropicOptions options =
        through([&](const ma::HttpRequest&, ma::HttpReceiver& receiver, const ma::CancelToken&) {
            seen = receiver.timeout();
            return answer(receiver, 401, "");
        });
    const auto timeout = [&] {
        ask(options);
        return seen;
    };
    CHECK(timeout() == 5min);
    options.streaming = false;
    options.max_tokens = 1000;
    CHECK(timeout() == 15min);
    options.max_tokens = 128000;
    CHECK(timeout() == 1h);
    options.timeout = 7s;
    CHECK(timeout() == 1h);
    options.unstreamed_timeout = 300s;
    CHECK(timeout() == 300s);
    options.streaming = true;
    CHECK(timeout() == 7s);
    CHECK(options.connect_timeout == 10s);
    CHECK(ma::HttpOptions().connect_timeout == 10s);
}

TEST_CASE("a timeout while the model is probably writing is retried only once") {
    const auto retries = [](bool streaming, const Json& block) {
        ma::AnthropicOptions options =
            through([&](const ma::HttpRequest&, ma::HttpReceiver& receiver, const ma::CancelToken& cancel) {
                receiver.on_connect();
                const Strings events = events_for(Json::array({block}));
                if (streaming) (void)answer(receiver, 200, events[0] + events[1]);
                cancel.wait_for(receiver.timeout());
                return ma::Error{ma::ErrorKind::network, "Timed out"};
            });
        options.streaming = streaming;
        options.timeout = 1ms;
        options.unstreamed_timeout = 1ms;
        return ask(options).retries.size();
    };
    CHECK(retries(true, call_block("a", "write", {{"k", 1}})) == 1);
    CHECK(retries(false, text_block("Hi")) == 1);
    CHECK(retries(true, text_block("Hi")) == 6);
}
