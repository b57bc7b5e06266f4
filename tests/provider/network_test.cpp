#include <future>
#include <iomanip>
#include <sstream>

#include "wire.hpp"

TEST_CASE("one connection serves a conversation, and another is made when the server hangs up") {
    const TempDir dir;
    for (const fs::path& identity : {fs::path(), make_certificate(dir, "server", "IP:127.0.0.1")}) {
        Server server(identity);
        server.fallback = respond(200, R"({"content":[],"stop_reason":"end_turn"})");
        ma::AnthropicOptions options = server.options();
        options.ca_file = (dir / "server.crt").u8string();
        const auto provider = ma::anthropic_provider(options);
        for (int i = 0; i < 5; ++i) must(ask(*provider, {user(repeat("x", 300000))}).reply);
        CHECK(server.connections() == 1);

        std::promise<void> gone;
        server.then([&](Peer& peer, const Seen& seen) {
            say("Bye")(peer, seen);
            peer.hang_up();
            gone.set_value();
        });
        CHECK(ask(*provider).text == "Bye");
        gone.get_future().wait();
        CHECK(ask(*provider).retries.empty());
        CHECK(server.connections() == 2);
    }
}

TEST_CASE("a certificate is trusted only with its chain and its name, and a refusal is not retried") {
    const TempDir dir;
    make_certificate(dir, "root", "DNS:root");
    make_certificate(dir, "other", "DNS:other");
    make_certificate(dir, "middle", "DNS:middle", "root");
    dir.write("all.crt", dir.read("other.crt") + dir.read("root.crt") + dir.read("middle.crt"));
    for (const std::string name : {"root.crt", "middle.crt"}) {
        dir.run("openssl x509 -noout -hash -out hash -in " + name);
        dir.write("hashed/" + dir.read("hash").substr(0, 8) + ".0", dir.read(name));
    }
    make_certificate(dir, "leaf", "DNS:localhost", "middle");
    const fs::path with_chain = dir.write("chain.pem", dir.read("leaf.pem") + dir.read("middle.crt"));

    const auto attempt = [&](const fs::path& identity, const std::string& host, const std::string& file,
                             const std::string& folder = "none") {
        Server server(identity);
        server.then(say("Secure"));
        ma::AnthropicOptions options = server.options();
        options.base_url = "https://" + host + ":" + std::to_string(server.port());
        options.ca_file = (dir / file).u8string();
        options.ca_dir = (dir / folder).u8string();
        const Exchange done = ask(options);
        CHECK(done.retries.empty());
        CHECK(server.requests().size() == (done.reply ? 1 : 0));
        return done.reply ? done.text : to_string(done.reply.error());
    };
    CHECK(attempt(with_chain, "localhost", "root.crt") == "Secure");
    CHECK(attempt(dir / "leaf.pem", "localhost", "middle.crt") == "Secure");
    CHECK(attempt(dir / "leaf.pem", "localhost", "all.crt") ==
          "Secure");  // the server's chain does not name the root
    CHECK(attempt(dir / "leaf.pem", "localhost", "none", "hashed") == "Secure");
    CHECK(has(attempt(with_chain, "localhost", "other.crt"),
              "certificate of localhost is refused: unable to get local issuer"));
    CHECK(has(attempt(with_chain, "127.0.0.1", "root.crt"),
              "certificate of 127.0.0.1 is refused: IP address mismatch"));
    CHECK(has(attempt(dir / "other.pem", "localhost", "other.crt"), "hostname mismatch"));
    CHECK(has(attempt(with_chain, "localhost", "missing.crt"), "missing.crt: No such file"));
    make_certificate(dir, "old", "DNS:localhost");
    dir.run("openssl req -config req.conf -new -key old.key -subj /CN=localhost -out old.csr");
    dir.write("index", "");
    dir.write("conf",
              "[ca]\ndefault_ca=c\n[c]\ndatabase=index\nserial=serial\ndefault_md=sha256\npolicy=p\n[p]"
              "\ncommonName=supplied\n");
    dir.run(
        "openssl ca -batch -config conf -selfsign -keyfile old.key -in old.csr -outdir . -create_serial "
        "-notext "
        "-startdate 200101000000Z -enddate 200102000000Z -out old.crt");
    dir.write("old.pem", dir.read("old.crt") + dir.read("old.key"));
    CHECK(has(attempt(dir / "old.pem", "localhost", "old.pem"), "expired"));
}

TEST_CASE("an answer that comes before the upload has ended is the error that is reported") {
    const TempDir dir;
    for (const fs::path& identity : {fs::path(), make_certificate(dir, "server", "IP:127.0.0.1")}) {
        std::atomic<bool> over{false};
        Server server(identity);
        server.before_body = [&](Peer& peer, const Seen& seen) {
            refuse(413, "request_too_large", "Too big")(peer, seen);
            wait_until([&] { return over.load(); });
        };
        ma::AnthropicOptions options = server.options();
        options.ca_file = (dir / "server.crt").u8string();
        const Exchange done = ask(options, {user(std::string(12 << 20, 'x'))});
        over = true;
        CHECK(error_of(done).status == 413);
    }
}

// Nothing but the abort can end these requests, as no timeout is set.
static void check_abort_when(ma::AnthropicOptions options, const std::function<bool()>& waiting,
                             const std::string& prompt = "Hi") {
    options.timeout = options.connect_timeout = 0ms;
    Rig rig([&](ma::AgentOptions& agent) { agent.provider = ma::anthropic_provider(options); });
    auto run = std::async(std::launch::async, [&] { return rig.agent.prompt(prompt); });
    wait_until(waiting);
    rig.agent.abort();
    CHECK(run.get().reason == ma::EndReason::aborted);
    CHECK(rig.agent.messages().size() == 1);
}

#ifdef __linux__
// Whether a socket is connected (state 1) or connecting (state 2) to this port.
static bool has_socket_to(int port, int state) {
    std::ostringstream row;
    row << ':' << std::hex << std::uppercase << std::setw(4) << std::setfill('0') << port << " 0" << state
        << ' ';
    return has(read_file("/proc/net/tcp"), row.str());
}
#endif

TEST_CASE("an abort from another thread ends each wait of a request") {
    std::atomic<bool> reached{false};
    std::atomic<bool> over{false};
    const auto has_reached = [&] { return reached.load(); };
    Server server;
    int port = 0;
    const int deaf = listen_on_loopback(port, 0);
    ma::AnthropicOptions to_deaf;
    to_deaf.use_environment = false;
    to_deaf.base_url = "https://127.0.0.1:" + std::to_string(port);

#ifdef __linux__
    SUBCASE("connect") {
        const int filler = connect_to_loopback(port);
        check_abort_when(to_deaf, [&] { return has_socket_to(port, 2); });
        close_socket(filler);
    }
#endif
    SUBCASE("handshake") {
        int peer = -1;
        check_abort_when(to_deaf, [&] {
            char hello = 0;
            peer = not_inherited(::accept(socket_of(deaf), nullptr, nullptr));
            return ::recv(socket_of(peer), &hello, 1, 0) == 1;
        });
        close_socket(peer);
    }
    SUBCASE("upload") {
        server.before_body = [&](Peer&, const Seen&) {
            reached = true;
            wait_until([&] { return over.load(); });
        };
        check_abort_when(server.options(), has_reached, std::string(12 << 20, 'x'));
    }
    SUBCASE("a silent stream") {
        server.then([&](Peer& peer, const Seen&) {
            peer.begin_stream();
            reached = true;
            peer.stall();
        });
        check_abort_when(server.options(), has_reached);
    }
    SUBCASE("a stream that never pauses") {
        server.then([&](Peer& peer, const Seen&) {
            for (peer.begin_stream(); peer.chunk(repeat(": ping\n\n", 1000));) reached = true;
        });
        check_abort_when(server.options(), has_reached);
    }
    over = true;
    close_socket(deaf);
}

TEST_CASE("loopback and the hosts of NO_PROXY are not proxied") {
    Server server;
    server.fallback = say("Direct");
    ma::AnthropicOptions options = server.options();
    options.proxy = "socks5://127.0.0.1:1";  // refused if it is ever chosen
    CHECK(ask(options).text == "Direct");

    // With a header that is refused just before connecting, the route shows without any traffic.
    options.headers = {{"bad name", "x"}};
    const auto is_direct = [&](const std::string& host, const std::string& no_proxy) {
        options.base_url = "http://" + host;
        options.no_proxy = no_proxy;
        return has(error_of(ask(options)).message, "bad name");
    };
    for (const char* list : {"*", "api.test", "x, .API.test", "*.test", "v.api.test:80"})
        CHECK(is_direct("v.api.test", list));
    for (const char* list : {"", "pi.test", "v.api.test:81", "."}) CHECK(!is_direct("v.api.test", list));
    CHECK(is_direct("192.0.2.9", "192.0.2.0/28"));
    CHECK(!is_direct("192.0.2.19", "192.0.2.0/28"));
    CHECK(is_direct("[::1]:9", ""));
    CHECK(is_direct("localhost", ""));
}

TEST_CASE("agents on many threads can share one provider") {
    Server server;
    server.fallback = [](Peer& peer, const Seen& seen) {
        say(seen.body()["messages"].back()["content"][0]["text"])(peer, seen);
    };
    const auto provider = ma::anthropic_provider(server.options());
    std::vector<std::future<bool>> agents;
    agents.reserve(8);
    for (int n = 0; n < 8; ++n) {
        agents.push_back(std::async(std::launch::async, [&, n] {
            ma::Agent agent({provider});
            bool right = true;
            for (int i = 0; i < 10; ++i)
                right &=
                    agent.prompt(std::to_string(n * 100 + i)).message.text() == std::to_string(n * 100 + i);
            return right;
        }));
    }
    for (auto& agent : agents) CHECK(agent.get());
}

TEST_CASE("an http proxy in ALL_PROXY is used, and a user without a password gets the colon") {
    Server proxy;
    proxy.fallback = say("Proxied");
    ma::AnthropicOptions options = proxy.options();
    options.use_environment = true;
    options.base_url = "http://api.test";
    const ScopedVariable none("http_proxy", ""), none_either("HTTP_PROXY", ""), exceptions("no_proxy", "x");
    const ScopedVariable all("all_proxy", "http://me@127.0.0.1:" + std::to_string(proxy.port()));
    CHECK(ask(options).text == "Proxied");
    CHECK(proxy.requests().at(0).line == "POST http://api.test/v1/messages HTTP/1.1");
    CHECK(proxy.requests().at(0).header("proxy-authorization") == "Basic bWU6");

    // A header that is refused just before connecting shows that the proxy was not.
    const ScopedVariable socks("all_proxy", "socks5://127.0.0.1:1");
    options.headers = {{"bad name", "x"}};
    CHECK(has(error_of(ask(options)).message, "bad name"));
}

TEST_CASE("a kept connection that the server closes just as it is used again costs no retry") {
    Server server;
    server.fallback = respond(200, R"({"content":"Ok","stop_reason":"end_turn"})");
    const auto provider = ma::anthropic_provider(server.options());
    must(ask(*provider).reply);
    server.then([](Peer& peer, const Seen&) { peer.hang_up(); });
    const Exchange done = ask(*provider);
    CHECK((done.text == "Ok" && done.retries.empty()));
    CHECK(server.connections() == 2);
}

TEST_CASE("interim responses and trailers are passed over, and the connection is kept") {
    const std::string body = R"({"content":"0 Final","stop_reason":"end_turn"})";
    const std::string interim =
        "HTTP/1.1 100 Continue\r\nx: 1\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n"
        "HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n";
    Server server;
    const auto provider = ma::anthropic_provider(server.options());
    for (const char* end :
         {"0\r\n\r\n", "0\r\nx-cost: 1\r\nx-more: 2\r\n\r\n", "000;last\r\nx-cost: 1\r\n\r\n"}) {
        for (const std::string& start : {""s, interim}) {
            server.then([&](Peer& peer, const Seen&) {
                peer.send(start + "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
                for (const char byte : body) peer.chunk(std::string(1, byte));
                peer.send(end);
            });
            const Exchange done = ask(*provider);
            CHECK((done.text == "0 Final" && done.retries.empty()));
        }
    }
    CHECK(server.connections() == 1);
}

TEST_CASE("a query in the base URL is sent as it was typed") {
    Server server;
    server.then(say("Ok"));
    ma::AnthropicOptions options = server.options();
    options.base_url += "/a%2Fb?sig=x%2B+y,z;'&b=&a#part";
    must(ask(options).reply);
    CHECK(server.requests().at(0).line == "POST /a%2Fb/v1/messages?sig=x%2B+y,z;'&b=&a HTTP/1.1");
}

TEST_CASE("idle connections are bounded in number and in age") {
    std::atomic<int> waiting{0};
    Server server;
    server.fallback = [&](Peer& peer, const Seen& seen) {
        const int burst_ends_at = (waiting++ / 6 + 1) * 6;
        wait_until([&] { return waiting >= burst_ends_at; });
        respond(200, R"({"content":"Ok","stop_reason":"end_turn"})")(peer, seen);
    };
    const auto connections_for_two_bursts = [&](const ma::AnthropicOptions& options) {
        const int before = server.connections();
        const auto provider = ma::anthropic_provider(options);
        for (int burst = 0; burst < 2; ++burst) {
            std::vector<std::future<Exchange>> requests(6);
            for (auto& request : requests)
                request = std::async(std::launch::async, [&] { return ask(*provider); });
        }
        return server.connections() - before;
    };
    ma::AnthropicOptions options = server.options();
    CHECK(connections_for_two_bursts(options) == 6);
    options.max_idle_connections = 2;
    CHECK(connections_for_two_bursts(options) == 10);
    options.idle_timeout = 0ms;
    CHECK(connections_for_two_bursts(options) == 12);
}

TEST_CASE("a client certificate is sent with its chain, and each fault of it is named") {
    const TempDir dir;
    for (const char* name : {"root", "stranger"}) make_certificate(dir, name, "DNS:none");
    make_certificate(dir, "middle", "DNS:none", "root");
    make_certificate(dir, "client", "DNS:none", "middle");
    dir.write("chain.crt", dir.read("client.crt") + dir.read("middle.crt"));
    dir.write("all.pem", dir.read("chain.crt") + dir.read("client.key"));
    dir.run("openssl pkey -in client.key -aes128 -passout pass:secret -out locked.key");
    const fs::path identity = make_certificate(dir, "server", "IP:127.0.0.1");
    const auto attempt = [&](const std::string& certificate, const std::string& key = "") {
        Server server(identity);
        server.trust_clients_of(dir / "root.crt");
        server.fallback = say("Welcome");
        ma::AnthropicOptions options = server.options();
        options.ca_file = (dir / "server.crt").u8string();
        if (!certificate.empty()) options.client_cert = (dir / certificate).u8string();
        if (!key.empty()) options.client_key = (dir / key).u8string();
        const Exchange done = ask(options);
        return done.reply ? done.text : to_string(done.reply.error());
    };
    CHECK(attempt("chain.crt", "client.key") == "Welcome");
    CHECK(attempt("all.pem") == "Welcome");
    CHECK(has(attempt(""), "set a client certificate"));
    CHECK(has(attempt("stranger.pem"), "unknown ca"));
    CHECK(has(attempt("none.crt"), "none.crt failed"));
    CHECK(has(attempt("chain.crt", "stranger.key"), "mismatch"));
    CHECK(has(attempt("chain.crt", "locked.key"), "unencrypted key"));
}
