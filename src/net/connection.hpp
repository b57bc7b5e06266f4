// A blocking byte stream over TCP or TLS, in which every wait can be cancelled.
#pragma once

#include "net/tls.hpp"

namespace mini_agent::detail {

// What ends the waits of one exchange.
struct WaitLimits {
    CancelToken cancel;
    std::chrono::milliseconds timeout{};  // without a byte; 0: none
    Clock::time_point deadline = never;
};

class ByteSource {
public:
    virtual ~ByteSource() = default;
    // Returns 0 at the end of the stream.
    virtual std::size_t read(char* buffer, std::size_t size, const WaitLimits& limits) = 0;
    // Whether read() has bytes at hand, and so will not wait.
    virtual bool has_unread() const = 0;
};

class Connection final : public ByteSource {
public:
    explicit Connection(Socket socket) : socket_(std::move(socket)) {}

    void start_tls(const std::string& host, const HttpOptions& options, const WaitLimits& limits);
    // Gives up quietly if the server hangs up or answers first, as its answer says more than our error.
    void write(std::string_view bytes, const WaitLimits& limits);
    std::size_t read(char* buffer, std::size_t size, const WaitLimits& limits) override;
    bool has_unread() const override { return !unread_.empty(); }
    // Whether the server has hung up without a byte, since the last call of reusable().
    bool ended_unanswered() const { return !answered_ && !timed_out_; }
    // Whether another request can be sent: all was written and read, and the server has not hung up.
    bool reusable();

private:
    void send(std::string_view bytes, const WaitLimits& limits);
    void wait(Socket::Until until, const WaitLimits& limits);
    bool try_fill();

    Socket socket_;
    std::optional<Tls> tls_;
    std::vector<char> buffer_ = std::vector<char>(16384);
    std::string_view unread_;
    bool write_abandoned_ = false;
    bool answered_ = false;
    bool timed_out_ = false;
};

}  // namespace mini_agent::detail
