// TCP sockets that never block and never raise SIGPIPE.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "os/handle.hpp"

namespace mini_agent::detail {

// Tries each address of `host` for `timeout`. Only the name lookup cannot be cancelled.
Fd connect_tcp(const std::string& host, int port, std::chrono::milliseconds timeout,
               const CancelToken& cancel);

// As send() and recv().
ssize_t send_some(const Fd& socket, std::string_view bytes);
ssize_t receive_some(const Fd& socket, char* buffer, std::size_t size);

// The 4 or 16 bytes of an IP address; "" for a name.
std::string ip_address_bytes(const std::string& host);

}  // namespace mini_agent::detail
