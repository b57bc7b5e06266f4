#include "os/socket.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>

#include "os/posix/system.hpp"

namespace mini_agent::detail {

static Handle make_socket(const addrinfo& address) {
    const int on = 1;
#ifdef MINI_AGENT_DETAIL_LIKE_MACOS
    Handle made(::socket(address.ai_family, SOCK_STREAM, 0));
    if (!made) return made;
    ::fcntl(made.get(), F_SETFD, FD_CLOEXEC);
    ::fcntl(made.get(), F_SETFL, O_NONBLOCK);
#else
    Handle made(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
#endif
    if (!made) return made;
    // Without TCP_NODELAY, each request on a kept connection waits 40 ms between its head and its body.
    ::setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    ::setsockopt(made.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    // By default the first probe comes after two hours, when a router has long forgotten a silent connection.
    const auto set_tcp = [&](int option, int value) {
        ::setsockopt(made.get(), IPPROTO_TCP, option, &value, sizeof value);
    };
#ifdef __APPLE__
    ::setsockopt(made.get(), SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
    set_tcp(TCP_KEEPALIVE, 30);
#else
    set_tcp(TCP_KEEPIDLE, 30);
#endif
    set_tcp(TCP_KEEPINTVL, 15);
    set_tcp(TCP_KEEPCNT, 6);
    return made;
}

static bool wait_for_events(const Handle& socket, short events, Clock::time_point deadline,
                            const CancelToken& cancel) {
    std::vector<pollfd> fds = {{socket.get(), events, 0}};
    return wait_ready(fds, deadline, cancel);
}

// Returns 0 or an errno.
static int connect_to(const Handle& socket, const addrinfo& address, Clock::time_point deadline,
                      const CancelToken& cancel) {
    if (::connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0) return 0;
    if (errno != EINPROGRESS && errno != EINTR) return errno;
    if (!wait_for_events(socket, POLLOUT, deadline, cancel)) return ETIMEDOUT;
    int error = 0;
    socklen_t size = sizeof error;
    return ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

Socket::Socket(const std::string& host, int port, Millis timeout, const CancelToken& cancel) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    const int lookup = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, ::freeaddrinfo);
    if (lookup != 0) fail(ErrorKind::network, "Cannot find the host ", host, ": ", ::gai_strerror(lookup));
    int error = 0;
    for (const addrinfo* address = found; address; address = address->ai_next) {
        handle_ = make_socket(*address);
        error = handle_ ? connect_to(handle_, *address, deadline_after(timeout), cancel) : errno;
        fail_if_cancelled(cancel);
        if (error == 0) return;
    }
    fail(ErrorKind::network, "Cannot connect to ", host, ":", port, ": ", errno_text(error));
}

static bool would_block() { return errno == EAGAIN || errno == EINTR; }

std::optional<std::size_t> Socket::send(std::string_view bytes) {
#ifdef __APPLE__
    const ssize_t count = ::send(handle_.get(), bytes.data(), bytes.size(), 0);
#else
    const ssize_t count = ::send(handle_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
#endif
    if (count < 0 && !would_block()) return std::nullopt;
    return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
}

std::optional<std::size_t> Socket::receive(char* buffer, std::size_t size) {
    const ssize_t count = ::recv(handle_.get(), buffer, size, 0);
    if (count >= 0) return static_cast<std::size_t>(count);
    if (would_block()) return std::nullopt;
    fail(ErrorKind::network, "The connection broke: ", errno_text(errno));
}

bool Socket::wait(Until until, Clock::time_point deadline, const CancelToken& cancel) {
    return wait_for_events(handle_, until == Until::readable ? POLLIN : POLLIN | POLLOUT, deadline, cancel);
}

std::string ip_address_bytes(const std::string& host) {
    char bytes[16];
    if (::inet_pton(AF_INET, host.c_str(), bytes) == 1) return {bytes, 4};
    if (::inet_pton(AF_INET6, host.c_str(), bytes) == 1) return {bytes, 16};
    return "";
}

}  // namespace mini_agent::detail
