// Handles, random ids and signals.
#include "os/posix/system.hpp"

#include <sys/random.h>

#include <csignal>

#include "core/failure.hpp"
#include "os/system.hpp"

namespace mini_agent::detail {

Handle::Handle(int fd) : fd_(fd) {
    if (fd < 0 || fd > STDERR_FILENO) return;
    fd_ = ::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(fd);
}

Handle::~Handle() {
    if (fd_ < 0) return;
    if (close_) {
        close_(fd_);
    } else {
        ::close(fd_);
    }
}

Pipe::Pipe() {
    int ends[2];
#ifdef MINI_AGENT_DETAIL_LIKE_MACOS
    if (::pipe(ends) != 0) return;
    for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
#else
    if (::pipe2(ends, O_CLOEXEC) != 0) return;
#endif
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    read = Handle(ends[0]);
    write = Handle(ends[1]);
}

std::string random_id() {
    unsigned char bytes[12];
    if (::getentropy(bytes, sizeof bytes) != 0) fail_errno("Cannot get random bytes");
    std::string id;
    for (const unsigned char byte : bytes) id += "0123456789abcdef"[byte % 16];
    return id;
}

std::thread start_thread(std::function<void()> work) {
    struct Mask {
        ~Mask() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
        sigset_t before{};
    } mask;
    sigset_t all;
    sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &mask.before);
    return std::thread(std::move(work));
}

}  // namespace mini_agent::detail
