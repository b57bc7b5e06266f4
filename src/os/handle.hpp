// File descriptors, and waits that a CancelToken can end.
#pragma once

#include <poll.h>

#include <chrono>
#include <utility>
#include <vector>

#include "os/cancel.hpp"

namespace mini_agent::detail {

// Owns a descriptor. It is never 0, 1 or 2, even in a host that has closed those: the host's next printf
// would go into our file.
class Fd {
public:
    Fd() = default;
    // Takes what a system call returned. If that is -1, the Fd is empty and errno is untouched.
    explicit Fd(int fd);
    Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd& operator=(Fd other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd();

    int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }

private:
    int fd_ = -1;
};

// Both ends are closed on exec; the reading end does not block. Both are empty on failure.
struct Pipe {
    Pipe();
    Fd read;
    Fd write;
};

void fail_if_cancelled(const CancelToken& cancel);

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point never = Clock::time_point::max();

// The time after `timeout`, or never if that is 0 or less.
Clock::time_point deadline_after(std::chrono::milliseconds timeout);

// As poll(). False if the deadline passes or the token is cancelled first.
bool wait_ready(std::vector<pollfd>& fds, Clock::time_point deadline, const CancelToken& cancel);
bool wait_ready(const Fd& fd, short events, Clock::time_point deadline, const CancelToken& cancel);

}  // namespace mini_agent::detail
