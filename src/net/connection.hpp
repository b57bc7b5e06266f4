// A blocking byte stream over TCP or TLS, in which every wait can be cancelled.
#pragma once

#include "net/tls.hpp"

namespace mini_agent::detail {

// How long one exchange may wait. The caller may change it while the exchange goes on.
struct Patience {
    CancelToken cancel;
    std::chrono::milliseconds timeout{};  // without a byte
    Clock::time_point deadline = never;
    std::function<void()> on_drained{};  // called when all bytes that have come are used up
};

class Connection {
public:
    explicit Connection(Socket socket) : socket_(std::move(socket)) {}

    void start_tls(const Route& route, const Patience& patience);
    // Gives up quietly if the server hangs up or answers first, as its answer says more than our error.
    void write(std::string_view bytes, const Patience& patience);
    // Returns 0 at the end of the stream.
    std::size_t read(char* buffer, std::size_t size, const Patience& patience);
    // Whether another request can be sent: all was written and read, and the server has not hung up.
    bool reusable();

private:
    void send(std::string_view bytes, const Patience& patience);
    void wait(Socket::Until until, const Patience& patience);
    bool try_fill();

    Socket socket_;
    std::optional<Tls> tls_;
    std::vector<char> buffer_ = std::vector<char>(16384);
    std::string_view unread_;
    bool write_abandoned_ = false;
};

}  // namespace mini_agent::detail
