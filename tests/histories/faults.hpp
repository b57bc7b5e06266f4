// Kills and a full disk, at any step at which the library changes something on the disk. The linker sends the
// library's system calls here; tests/targets.mk lists them.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

struct Fault {
    enum class Kind { none, kill, disk_full_once, disk_full };

    Kind kind = Kind::none;
    int step = 0;  // the first at which it strikes, from 0
};

inline constexpr int status_of_kill = 77;
inline Fault fault;  // of this process

inline bool is_killed_now() { return fault.step-- == 0 && fault.kind == Fault::Kind::kill; }

inline void take_step() {
    if (is_killed_now()) ::_exit(status_of_kill);
}

inline bool lacks_space() {
    const bool is_full = fault.kind == Fault::Kind::disk_full || fault.kind == Fault::Kind::disk_full_once;
    if (!is_full || fault.step >= 0) return false;
    if (fault.kind == Fault::Kind::disk_full_once) fault.kind = Fault::Kind::none;
    errno = ENOSPC;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
extern "C" {

ssize_t __real_pwrite(int, const void*, size_t, off_t);
ssize_t __wrap_pwrite(int fd, const void* bytes, size_t size, off_t offset) {
    const bool is_killed = is_killed_now();
    if (!is_killed && !lacks_space()) return __real_pwrite(fd, bytes, size, offset);
    __real_pwrite(fd, bytes, size / 2, offset);
    if (is_killed) ::_exit(status_of_kill);
    errno = ENOSPC;
    return -1;
}

// No power fails here, so nothing waits for the disk.
int __wrap_fsync(int /*fd*/) {
    take_step();
    return 0;
}

int __real_ftruncate(int, off_t);
int __wrap_ftruncate(int fd, off_t size) {
    take_step();
    return __real_ftruncate(fd, size);
}

// No kill comes between this and the renameat() that follows, as the system has no call that does both.
int __real_linkat(int, const char*, int, const char*, int);
int __wrap_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
    take_step();
    return lacks_space() ? -1 : __real_linkat(from_folder, from, to_folder, to, flags);
}

int __real_rename(const char*, const char*);
int __wrap_rename(const char* from, const char* to) {
    take_step();
    return __real_rename(from, to);
}

int __real_unlinkat(int, const char*, int);
int __wrap_unlinkat(int folder, const char* name, int flags) {
    take_step();
    return __real_unlinkat(folder, name, flags);
}

int __real_rmdir(const char*);
int __wrap_rmdir(const char* name) {
    take_step();
    return __real_rmdir(name);
}

int __real_symlink(const char*, const char*);
int __wrap_symlink(const char* target, const char* name) {
    take_step();
    return lacks_space() ? -1 : __real_symlink(target, name);
}

int __real_chmod(const char*, mode_t);
int __wrap_chmod(const char* name, mode_t mode) {
    take_step();
    return __real_chmod(name, mode);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
