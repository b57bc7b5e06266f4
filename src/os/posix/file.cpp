#include "os/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/failure.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

static void require_regular(const struct stat& status, const fs::path& path) {
    if (S_ISREG(status.st_mode)) return;
    const char* kind = S_ISDIR(status.st_mode)    ? "directory"
                       : S_ISFIFO(status.st_mode) ? "FIFO"
                       : S_ISSOCK(status.st_mode) ? "socket"
                                                  : "device";
    fail(ErrorKind::file, path.string() + " is a " + kind + ", not a regular file");
}

File::File(fs::path path, int flags, mode_t mode) : path_(std::move(path)) {
    struct stat before {};
    if (::stat(path_.c_str(), &before) == 0) require_regular(before, path_);
    // O_NONBLOCK and the second look are for a file that is swapped for a FIFO in between.
    fd_ = Fd(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, mode));
    if (!fd_) fail_errno("Cannot open " + path_.string());
    require_regular(status(), path_);
}

struct stat File::status() const {
    struct stat found {};
    if (::fstat(fd(), &found) != 0) fail_errno("Cannot examine " + path_.string());
    return found;
}

std::string File::read(std::size_t limit) {
    std::string bytes;
    std::size_t filled = 0;
    while (filled < limit) {
        if (filled == bytes.size()) bytes.resize(std::min(limit, std::max(chunk_size, 2 * filled)));
        const ssize_t count = ::read(fd(), &bytes[filled], bytes.size() - filled);
        if (count == 0) break;
        if (count < 0 && errno != EINTR) fail_errno("Cannot read " + path_.string());
        if (count > 0) filled += static_cast<std::size_t>(count);
    }
    bytes.resize(filled);
    return bytes;
}

void File::write_at(std::uint64_t offset, std::string_view bytes) {
    for (std::size_t done = 0; done < bytes.size();) {
        const ssize_t count =
            ::pwrite(fd(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
        if (count < 0 && errno != EINTR) fail_errno("Cannot write " + path_.string());
        if (count > 0) done += static_cast<std::size_t>(count);
    }
}

void File::truncate(std::uint64_t size) {
    if (::ftruncate(fd(), static_cast<off_t>(size)) != 0) fail_errno("Cannot write " + path_.string());
}

void File::sync() {
    // EINVAL: this file system has nothing to sync.
    if (::fsync(fd()) != 0 && errno != EINVAL) fail_errno("Cannot write " + path_.string());
}

void read_text(File& file, std::string start, const std::function<bool(std::string_view)>& take) {
    const Encoding encoding = detect_encoding(start);
    Utf16Decoder decoder(encoding);
    bool first = true;
    for (std::string chunk = std::move(start);; chunk = file.read(chunk_size), first = false) {
        const bool last = chunk.size() < chunk_size;
        if (encoding != Encoding::utf8) chunk = decoder.decode(chunk, last);
        if (first && starts_with(chunk, utf8_bom)) chunk.erase(0, utf8_bom.size());
        if (!take(chunk) || last) return;
    }
}

static const fs::path& with_parent_made(const fs::path& path) {
    make_directories(path.parent_path());
    return path;
}

LockedFile::LockedFile(const fs::path& path) : File(with_parent_made(path), O_RDWR | O_CREAT, 0600) {
    if (::flock(fd(), LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK) fail(ErrorKind::busy, path.string() + " is in use by another writer");
        fail_errno("Cannot lock " + path.string());
    }
    if (size() > 0) return;
    // A new file outlives a power cut only once its directory is synced.
    const Fd directory(::open((path.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
    if (directory) ::fsync(directory.get());
}

// Closing is not enough: a child that another thread is just starting shares the lock until its exec.
LockedFile::~LockedFile() { ::flock(fd(), LOCK_UN); }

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

void make_directories(const fs::path& path) {
    std::error_code error;
    if (!path.empty()) fs::create_directories(path, error);
    if (error) fail_errno("Cannot make the folder " + path.string(), error.value());
}

std::vector<std::string> list_directory(const fs::path& path, std::size_t limit) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator it(path, error), end; !error && it != end && names.size() < limit;
         it.increment(error)) {
        std::error_code broken_link;
        names.push_back(it->path().filename().string() + (it->is_directory(broken_link) ? "/" : ""));
    }
    if (error) fail_errno("Cannot list " + path.string(), error.value());
    std::sort(names.begin(), names.end());
    return names;
}

std::string random_id() {
    unsigned char bytes[12];
    if (::getentropy(bytes, sizeof bytes) != 0) fail_errno("Cannot get random bytes");
    std::string id;
    for (const unsigned char byte : bytes) id += "0123456789abcdef"[byte % 16];
    return id;
}

}  // namespace mini_agent::detail
