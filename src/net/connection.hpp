// A blocking byte stream over TCP or TLS, in which every wait can be cancelled.
#pragma once

#include "net/tls.hpp"

namespace mini_agent::detail {

// What ends the waits of one exchange.
struct WaitLimits {
    CancelToken cancel;
    Millis timeout{};  // without a byte; 0: none
    Clock::time_point deadline = never;
};

class ByteSource {
public:
    virtual ~ByteSource() = default;
    // Waits for bytes, and puts them into `unread`, which is empty. It stays so at the end of the stream.
    virtual void fill(const WaitLimits& limits) = 0;

    std::string_view unread;  // the reader removes what it takes
};

class Connection final : public ByteSource {
public:
    explicit Connection(Socket socket) : socket_(std::move(socket)) {}

    void start_tls(const std::string& host, const HttpOptions& options, const WaitLimits& limits) {
        tls_.emplace(socket_, host, options);
        while (!tls_->handshake()) {
            send(tls_->take_output(), limits);
            wait(Socket::Until::readable, limits);
        }
    }

    // Gives up quietly if the server hangs up or answers first, as its answer says more than our error.
    void write(std::string_view bytes, const WaitLimits& limits) {
        if (!tls_) return send(bytes, limits);
        constexpr std::size_t slice = 32768;
        for (std::size_t at = 0; at < bytes.size() && !write_abandoned_; at += slice) {
            tls_->write(bytes.substr(at, slice));
            send(tls_->take_output(), limits);
        }
    }

    void fill(const WaitLimits& limits) override {
        // A server that never pauses would never let wait() look at these.
        if (limits.cancel.cancelled() || Clock::now() >= limits.deadline)
            wait(Socket::Until::readable, limits);
        while (!try_fill()) {
            if (tls_) send(tls_->take_output(), limits);
            wait(Socket::Until::readable, limits);
        }
    }

    // Whether the server has hung up without a byte, since the last call of reusable().
    bool ended_unanswered() const { return !answered_ && !timed_out_; }

    // Whether another request can be sent: all was written and read, and the server has not hung up.
    bool reusable() {
        answered_ = false;
        if (write_abandoned_ || !unread.empty()) return false;
        const Result<bool> readable = guarded([&] { return try_fill(); });
        return readable && !*readable;
    }

private:
    void send(std::string_view bytes, const WaitLimits& limits) {
        while (!bytes.empty() && !write_abandoned_) {
            fail_if_cancelled(limits.cancel);
            const std::optional<std::size_t> count = socket_.send(bytes);
            if (count > 0U) {
                bytes.remove_prefix(*count);
            } else if (!count || !unread.empty() || try_fill()) {
                write_abandoned_ = true;
            } else {
                wait(Socket::Until::readable_or_writable, limits);
            }
        }
    }

    void wait(Socket::Until until, const WaitLimits& limits) {
        const auto deadline = std::min(limits.deadline, deadline_after(limits.timeout));
        if (socket_.wait(until, deadline, limits.cancel)) return;
        fail_if_cancelled(limits.cancel);
        timed_out_ = true;
        const auto ms = limits.timeout.count();
        const std::string time = ms % 1000 == 0 ? concat(ms / 1000, " s") : concat(ms, " ms");
        fail(ErrorKind::network, "Timed out: the server was silent for ", time);
    }

    // Reads into the empty buffer. False if that would block; true with no bytes at the end of the stream.
    bool try_fill() {
        const std::optional<std::size_t> count = tls_ ? tls_->read(buffer_.data(), buffer_.size())
                                                      : socket_.receive(buffer_.data(), buffer_.size());
        unread = std::string_view(buffer_.data(), count.value_or(0));
        answered_ = answered_ || !unread.empty();
        return count.has_value();
    }

    Socket socket_;
    std::optional<Tls> tls_;
    std::vector<char> buffer_ = std::vector<char>(16384);
    bool write_abandoned_ = false;
    bool answered_ = false;
    bool timed_out_ = false;
};

}  // namespace mini_agent::detail
