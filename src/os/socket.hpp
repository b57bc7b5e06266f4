// What the system gives a connection: sockets, and the authorities that it trusts.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/handle.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

// A TCP connection that never blocks and never raises SIGPIPE. Its failures are ErrorKind::network.
class Socket {
public:
    // Tries each address of `host` for `timeout`. Only the name lookup cannot be cancelled.
    Socket(const std::string& host, int port, Millis timeout, const CancelToken& cancel);

    // The number of bytes that were taken, 0 if none can be now, or nothing if the connection is broken.
    std::optional<std::size_t> send(std::string_view bytes);
    // The number of bytes, 0 at the end, or nothing if none have come. Fails if the connection is broken.
    std::optional<std::size_t> receive(char* buffer, std::size_t size);

    enum class Until { readable, readable_or_writable };
    // False if the deadline passes or the token is cancelled first.
    bool wait(Until until, Clock::time_point deadline, const CancelToken& cancel);

    const Handle& handle() const { return handle_; }

private:
    Handle handle_;
};

// The 4 or 16 bytes of an IP address; "" for a name.
std::string ip_address_bytes(const std::string& host);

// The system's bundle: `built_in`, which is where OpenSSL was built to look, or the first that exists of the
// usual ones. "" on a system that keeps its authorities in a store.
std::string system_ca_file(const std::string& built_in);

// On such a system, the authorities that vouch for `chain`, if it trusts them. All are in DER, and the
// server's own comes first in `chain`.
Strings system_authorities_for(const Strings& chain);

}  // namespace mini_agent::detail
