// What the POSIX sources share: the features of the system, waiting, and opening a Location.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "os/file.hpp"
#include "os/handle.hpp"
#include "os/wait.hpp"

// What Linux has beyond macOS. With MINI_AGENT_DETAIL_LIKE_MACOS it does without, so that the code for macOS
// can be tested on Linux.
#if defined(__APPLE__) && !defined(MINI_AGENT_DETAIL_LIKE_MACOS)
#define MINI_AGENT_DETAIL_LIKE_MACOS
#endif

#if defined(__linux__) && !defined(MINI_AGENT_DETAIL_LIKE_MACOS)
#include <sys/eventfd.h>
#include <sys/syscall.h>
#define MINI_AGENT_DETAIL_HAS_EVENTFD
#ifdef SYS_pidfd_open
#define MINI_AGENT_DETAIL_HAS_PIDFD
#endif
#endif

namespace mini_agent::detail {

// Both ends are closed on exec; the reading end does not block. Both are empty on failure.
struct Pipe {
    Pipe();
    Handle read;
    Handle write;
};

// As poll(). False if the deadline passes or the token is cancelled first.
bool wait_ready(std::vector<pollfd>& fds, Clock::time_point deadline, const CancelToken& cancel);

// Fails with "Cannot {verb} {path}: {what errno says}".
[[noreturn]] inline void cannot(const char* verb, const fs::path& path, int number = errno) {
    fail_errno(concat("Cannot ", verb, " ", path.string()), number);
}

struct stat status_of(const File& file);

// The first argument of openat() and its kin.
inline int folder_of(const Location& where) { return where.folder ? where.folder->get() : AT_FDCWD; }

// As stat() and open().
inline int stat_at(const Location& where, struct stat& status) {
    return ::fstatat(folder_of(where), where.name.c_str(), &status, where.folder ? AT_SYMLINK_NOFOLLOW : 0);
}
inline Handle open_at(const Location& where, int flags, mode_t mode = 0) {
    return Handle(::openat(folder_of(where), where.name.c_str(),
                           flags | O_CLOEXEC | (where.folder ? O_NOFOLLOW : 0), mode));
}

inline bool may_write(const Location& where) {
    return ::faccessat(folder_of(where), where.name.c_str(), W_OK, AT_EACCESS) == 0;
}

// Passes on each entry but "." and "..", with the open folder, while `take` returns true.
void for_each_entry(const Location& where, const std::function<bool(int folder, const dirent& entry)>& take);

}  // namespace mini_agent::detail
