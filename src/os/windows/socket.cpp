#include "os/socket.hpp"

#include "os/windows/system.hpp"

namespace mini_agent::detail {

static SOCKET socket_of(int handle) { return static_cast<SOCKET>(handle); }

static std::string socket_error_text(int code) {
    return code == WSAECONNREFUSED ? "Connection refused"
           : code == WSAETIMEDOUT  ? "Connection timed out"
                                   : error_text(static_cast<DWORD>(code));
}

static Handle make_socket(int family) {
    const SOCKET made =
        ::WSASocketW(family, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (made == INVALID_SOCKET) return {};
    const auto set = [&](int level, int option, int value) {
        ::setsockopt(made, level, option, reinterpret_cast<const char*>(&value), sizeof value);
    };
    // os/posix/socket.cpp gives the reasons. Older headers lack the names of the last three.
    constexpr int keep_idle = 3, keep_count = 16, keep_interval = 17;
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, keep_idle, 30);
    set(IPPROTO_TCP, keep_interval, 15);
    set(IPPROTO_TCP, keep_count, 6);
    u_long on = 1;
    ::ioctlsocket(made, static_cast<long>(FIONBIO), &on);
    return {static_cast<int>(made), [](int handle) { ::closesocket(socket_of(handle)); }};
}

// An event tells only of changes, so select() says how things stand.
static bool wait_for_socket(SOCKET socket, bool for_writing, Clock::time_point deadline,
                            const CancelToken& cancel) {
    const Handle event = make_event();
    ::WSAEventSelect(socket, native(event), FD_READ | FD_CLOSE | (for_writing ? FD_WRITE | FD_CONNECT : 0));
    const auto is_ready = [&] {
        fd_set readable{1, {socket}}, writable = readable, failed = readable;
        timeval now{};
        return ::select(0, &readable, for_writing ? &writable : nullptr, &failed, &now) != 0;
    };
    bool ready = !cancel.cancelled() && Clock::now() < deadline;
    while (ready && !is_ready()) {
        ready = wait_signalled({native(event)}, deadline, cancel);
        WSANETWORKEVENTS seen{};
        ::WSAEnumNetworkEvents(socket, native(event), &seen);
    }
    ::WSAEventSelect(socket, nullptr, 0);
    return ready;
}

// Returns 0 or an error of Winsock.
static int connect_to(SOCKET socket, const ADDRINFOW& address, Clock::time_point deadline,
                      const CancelToken& cancel) {
    if (::connect(socket, address.ai_addr, static_cast<int>(address.ai_addrlen)) == 0) return 0;
    if (::WSAGetLastError() != WSAEWOULDBLOCK) return ::WSAGetLastError();
    if (!wait_for_socket(socket, true, deadline, cancel)) return WSAETIMEDOUT;
    int error = 0;
    int size = sizeof error;
    return ::getsockopt(socket, SOL_SOCKET, SO_ERROR, reinterpret_cast<char*>(&error), &size) == 0
               ? error
               : ::WSAGetLastError();
}

Socket::Socket(const std::string& host, int port, Millis timeout, const CancelToken& cancel) {
    WSADATA unused{};
    ::WSAStartup(MAKEWORD(2, 2), &unused);  // it is only counted, and lasts until the process ends
    ADDRINFOW hints{};
    hints.ai_socktype = SOCK_STREAM;
    ADDRINFOW* found = nullptr;
    int error = ::GetAddrInfoW(to_wide(host).c_str(), std::to_wstring(port).c_str(), &hints, &found);
    const std::unique_ptr<ADDRINFOW, decltype(&::FreeAddrInfoW)> addresses(found, ::FreeAddrInfoW);
    if (error != 0) fail(ErrorKind::network, "Cannot find the host ", host, ": ", socket_error_text(error));
    for (const ADDRINFOW* address = found; address; address = address->ai_next) {
        handle_ = make_socket(address->ai_family);
        error = handle_ ? connect_to(socket_of(handle_.get()), *address, deadline_after(timeout), cancel)
                        : ::WSAGetLastError();
        fail_if_cancelled(cancel);
        if (error == 0) return;
    }
    fail(ErrorKind::network, "Cannot connect to ", host, ":", port, ": ", socket_error_text(error));
}

std::optional<std::size_t> Socket::send(std::string_view bytes) {
    // Winsock would copy all that it is given, and so hide a server that reads nothing.
    const int count = ::send(socket_of(handle_.get()), bytes.data(),
                             static_cast<int>(std::min(bytes.size(), chunk_size)), 0);
    if (count < 0 && ::WSAGetLastError() != WSAEWOULDBLOCK) return std::nullopt;
    return static_cast<std::size_t>(std::max(count, 0));
}

std::optional<std::size_t> Socket::receive(char* buffer, std::size_t size) {
    const int count = ::recv(socket_of(handle_.get()), buffer, static_cast<int>(size), 0);
    if (count >= 0) return static_cast<std::size_t>(count);
    const int error = ::WSAGetLastError();
    if (error == WSAEWOULDBLOCK) return std::nullopt;
    fail(ErrorKind::network, "The connection broke: ", socket_error_text(error));
}

bool Socket::wait(Until until, Clock::time_point deadline, const CancelToken& cancel) {
    return wait_for_socket(socket_of(handle_.get()), until == Until::readable_or_writable, deadline, cancel);
}

std::string ip_address_bytes(const std::string& host) {
    char bytes[16];
    if (::inet_pton(AF_INET, host.c_str(), bytes) == 1) return {bytes, 4};
    if (::inet_pton(AF_INET6, host.c_str(), bytes) == 1) return {bytes, 16};
    return "";
}

}  // namespace mini_agent::detail
