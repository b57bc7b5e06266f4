#include "os/posix/system.hpp"

#include <sys/file.h>

#include <algorithm>

#include "core/failure.hpp"

namespace mini_agent::detail {

fs::path to_path(std::string_view text) { return text; }
std::string to_text(const fs::path& path) { return path.string(); }

static const char* kind_of_special_file(mode_t mode) {
    if (S_ISDIR(mode)) return "directory";
    if (S_ISFIFO(mode)) return "FIFO";
    if (S_ISLNK(mode)) return "symbolic link";
    return S_ISSOCK(mode) ? "socket" : "device";
}

static void require_regular(const struct stat& status, const fs::path& path) {
    if (S_ISREG(status.st_mode)) return;
    fail(ErrorKind::file, path.string(), " is a ", kind_of_special_file(status.st_mode),
         ", not a regular file");
}

static int open_flags(File::Mode mode) {
    switch (mode) {
        case File::Mode::read: return O_RDONLY;
        case File::Mode::write: return O_WRONLY;
        case File::Mode::update_private: return O_RDWR | O_CREAT;
        default: return O_WRONLY | O_CREAT | O_EXCL;
    }
}

File::File(const Location& where, Mode mode) : path_(where.path) {
    struct stat before {};
    if (stat_at(where, before) == 0) require_regular(before, path_);
    // O_NONBLOCK and the second look are for a file that is swapped for a FIFO in between.
    handle_ = open_at(where, open_flags(mode) | O_NONBLOCK | O_NOCTTY, mode == Mode::create ? 0666 : 0600);
    if (!handle_) cannot("open", path_);
    require_regular(status_of(*this), path_);
}

struct stat status_of(const File& file) {
    struct stat found {};
    if (::fstat(file.handle().get(), &found) != 0) cannot("examine", file.path());
    return found;
}

std::uint64_t File::size() const { return static_cast<std::uint64_t>(status_of(*this).st_size); }

bool File::is_at(const fs::path& path, std::uint64_t size) const {
    const struct stat own = status_of(*this);
    return static_cast<std::uint64_t>(own.st_size) == size && file_id(path) == FileId(own.st_dev, own.st_ino);
}

std::optional<FileId> file_id(const fs::path& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
    return FileId(status.st_dev, status.st_ino);
}

std::string File::read(std::size_t limit) {
    std::string bytes;
    std::size_t filled = 0;
    while (filled < limit) {
        if (filled == bytes.size())
            bytes.resize(
                std::min(limit, std::max<std::size_t>(position > 0 ? chunk_size : 8192, 4 * filled)));
        const ssize_t count = ::pread(handle().get(), &bytes[filled], bytes.size() - filled,
                                      static_cast<off_t>(position + filled));
        if (count == 0) break;
        if (count < 0 && errno != EINTR) cannot("read", path_);
        if (count > 0) filled += static_cast<std::size_t>(count);
    }
    bytes.resize(filled);
    position += filled;
    return bytes;
}

void File::write_at(std::uint64_t offset, std::string_view bytes) {
    for (std::size_t done = 0; done < bytes.size();) {
        const ssize_t count =
            ::pwrite(handle().get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
        if (count < 0 && errno != EINTR) cannot("write", path_);
        if (count > 0) done += static_cast<std::size_t>(count);
    }
}

void File::truncate(std::uint64_t size) {
    if (::ftruncate(handle().get(), static_cast<off_t>(size)) != 0) cannot("write", path_);
}

void File::sync() {
#ifdef F_FULLFSYNC
    // On macOS, fsync() leaves the data in the drive's cache. Not every file system offers more.
    if (::fcntl(handle().get(), F_FULLFSYNC) == 0) return;
#endif
    // EINVAL: this file system has nothing to sync.
    if (::fsync(handle().get()) != 0 && errno != EINVAL) cannot("write", path_);
}

FileLock::FileLock(const File& file, Kind kind) : file_(file) {
    const int operation = kind == Kind::shared ? LOCK_SH : LOCK_EX;
    if (::flock(file.handle().get(), operation | LOCK_NB) == 0) return;
    if (errno == EWOULDBLOCK) fail(ErrorKind::busy, file.path().string(), " is in use by another writer");
    cannot("lock", file.path());
}

// Closing is not enough: a child that another thread is just starting shares the lock until its exec.
FileLock::~FileLock() {
    if (is_ours()) ::flock(file_.handle().get(), LOCK_UN);
}

void sync_directory(const fs::path& path) {
    const Handle directory(::open((path / ".").c_str(), O_RDONLY | O_CLOEXEC));
    if (directory) ::fsync(directory.get());
}

fs::path resolve(const fs::path& base, const fs::path& path) { return base / path; }
fs::path absolute_path(const fs::path& path) { return fs::absolute(path); }

bool is_missing(const fs::path& path) {
    std::error_code error;
    return fs::status(path, error).type() == fs::file_type::not_found;
}

std::optional<fs::path> real_path(const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path.empty() ? "." : path, error);
    return error ? std::nullopt : std::optional(real);
}

void remove_file(const Location& where) {
    if (::unlinkat(folder_of(where), where.name.c_str(), 0) != 0) cannot("remove", where.path);
}

Handle open_folder(const fs::path& path) { return open_at(path, O_RDONLY | O_DIRECTORY); }

fs::path path_of(const Handle& handle) {
#ifdef __APPLE__
    char name[PATH_MAX] = "";
    ::fcntl(handle.get(), F_GETPATH, name);
    return name;
#else
    std::error_code error;
    return fs::read_symlink(concat("/proc/self/fd/", handle.get()), error);
#endif
}

bool make_directories(const fs::path& path) {
    std::error_code error;
    const bool made = !path.empty() && fs::create_directories(path, error);
    if (error) cannot("make the folder", path, error.value());
    return made;
}

void for_each_entry(const Location& where, const std::function<bool(int folder, const dirent& entry)>& take) {
    Handle handle = open_at(where, O_RDONLY | O_DIRECTORY);
    const std::unique_ptr<DIR, int (*)(DIR*)> directory(handle ? ::fdopendir(handle.get()) : nullptr,
                                                        ::closedir);
    if (!directory) cannot("list", where.path);
    const int folder = handle.release();
    while (true) {
        errno = 0;
        const dirent* entry = ::readdir(directory.get());
        if (!entry && errno != 0) cannot("list", where.path);
        if (!entry) return;
        if (is_one_of(entry->d_name, {".", ".."})) continue;
        if (!take(folder, *entry)) return;
    }
}

Strings list_directory(const Location& where, std::size_t limit) {
    Strings names;
    for_each_entry(where, [&](int folder, const dirent& entry) {
        struct stat status {};
        const bool must_ask = entry.d_type == DT_UNKNOWN || entry.d_type == DT_LNK;
        if (must_ask) ::fstatat(folder, entry.d_name, &status, where.folder ? AT_SYMLINK_NOFOLLOW : 0);
        const bool is_folder = entry.d_type == DT_DIR || S_ISDIR(status.st_mode);
        names.push_back(concat(entry.d_name, is_folder ? "/" : ""));
        return names.size() < limit;
    });
    std::sort(names.begin(), names.end());
    return names;
}

std::optional<double> modified_time(const fs::path& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
#ifdef __APPLE__
    const timespec time = status.st_mtimespec;
#else
    const timespec time = status.st_mtim;
#endif
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace mini_agent::detail
