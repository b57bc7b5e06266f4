// A scripted HTTP server on loopback. It leaves SIGPIPE at its default for the rest of the process.
#pragma once

#include "sockets.hpp"
// On Windows it must follow the above.
#include <openssl/ssl.h>

#include <atomic>
#include <deque>

#include "support.hpp"

struct Seen {
    std::string line;  // such as "POST /v1/messages HTTP/1.1"
    ma::Headers headers;
    std::string raw;

    Json body() const { return Json::parse(raw); }
    std::string header(const std::string& name) const {
        return headers.count(name) != 0 ? headers.at(name) : "";
    }
};

// The server's end of a connection.
class Peer {
public:
    explicit Peer(int fd) : fd_(fd) {}
    Peer(const Peer&) = delete;
    Peer& operator=(const Peer&) = delete;
    ~Peer() { SSL_free(ssl_); }

    bool start_tls(SSL_CTX* context);
    bool read_head(Seen& seen);
    bool read_body(Seen& seen);
    bool send(std::string_view bytes);
    void begin_stream();
    bool chunk(std::string_view bytes);
    void hang_up() const;
    // Says nothing until the client goes.
    void stall();

private:
    bool fill();

    int fd_;
    SSL* ssl_ = nullptr;
    std::string unread_;
};

using Handler = std::function<void(Peer&, const Seen&)>;

// The events of a stream for one reply.
Strings events_for(const Json& content, const std::string& stop_reason = "", std::size_t piece = 5);
std::string event(const Json& data);
Json text_block(const std::string& text);
Json call_block(const std::string& id, const std::string& name, const Json& input);
Json error_body(const std::string& type, const std::string& message);

// Each piece is an HTTP chunk, and so reaches the client's parser by itself.
Handler stream(Strings pieces);
Handler say(const std::string& text);
Handler respond(int status, const std::string& body, const std::string& headers = "");
Handler refuse(int status, const std::string& type, const std::string& message,
               const std::string& headers = "");

class Server {
public:
    // With a PEM file that holds a key and its chain, it speaks TLS.
    explicit Server(const fs::path& identity = {});
    ~Server();

    // Demands a client certificate from this authority.
    void trust_clients_of(const fs::path& authority);

    void then(Handler handler);
    // Answers the requests that the script has no handler for.
    Handler fallback;
    // If set, it is called after a request's head in place of reading its body.
    Handler before_body;
    // It is asked for a tunnel first, as a proxy would be.
    bool tunnel = false;

    int port() const { return port_; }
    std::string url() const;
    std::vector<Seen> requests() const;
    int connections() const { return connections_; }
    // For this server, with no environment and no wait between attempts. Call it after setting the fields
    // above.
    ma::AnthropicOptions options();

private:
    void serve(int fd);

    int port_ = 0;
    int listener_;
    SSL_CTX* tls_ = nullptr;
    std::atomic<int> connections_{0};
    std::atomic<bool> stopping_{false};
    mutable std::mutex mutex_;
    std::deque<Handler> script_;
    std::vector<Seen> requests_;
    std::vector<int> open_;
    std::vector<std::thread> threads_;
    std::thread acceptor_;
};

// A listening socket on loopback.
int listen_on_loopback(int& port, int backlog);
int connect_to_loopback(int port);

// Makes NAME.crt, and NAME.pem with the key too. It is signed by `issuer`, or by itself.
fs::path make_certificate(const TempDir& dir, const std::string& name, const std::string& alt_name,
                          const std::string& issuer = "");

// The first of the API's rules that a request breaks, or "".
std::string broken_rule(const Json& body);
// Its messages, with neighbours of one role joined as the API joins them.
Json turns_of(const Json& body);
// The signature of a thinking block in the reply to this request.
std::string signature_after(const Json& body);
bool has_stale_thinking(const Json& body);
