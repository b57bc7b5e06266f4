// What the POSIX sources know about a File, beyond os/file.hpp.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "os/file.hpp"

namespace mini_agent::detail {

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

}  // namespace mini_agent::detail
