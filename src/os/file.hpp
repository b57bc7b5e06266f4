// Files. Each failure names the path and the cause.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/failure.hpp"
#include "os/handle.hpp"
#include "os/path.hpp"
#include "os/system.hpp"

namespace mini_agent::detail {

// Where a file is, or is to be. A plain path converts to one.
struct Location {
    Location(const fs::path& whole) : path(whole), name(whole) {}

    fs::path path;  // for messages
    // If there is a folder, `name` leads to one entry of it, and a symbolic link there is not followed.
    std::shared_ptr<const Handle> folder;
    fs::path name;
};

// Another entry of the same folder.
inline Location beside(Location where, const std::string& name) {
    where.path.replace_filename(name);
    where.name.replace_filename(name);
    return where;
}

// Follows `path` from `root` one entry at a time, holding each folder open, so that no link can be swapped in
// behind its back. Fails if the way leads out of `root`.
Location locate_beneath(const fs::path& root, const fs::path& path, bool make_folders);

// An open regular file.
class File {
public:
    enum class Mode {
        read,
        write,
        create,          // for writing; fails if the file exists
        create_private,  // the same, and only its owner can read it
        update_private,  // for reading and writing; a missing file is made as by create_private
    };

    // A directory, FIFO or device is refused without opening it.
    explicit File(const Location& where, Mode mode = Mode::read);
    // Takes over a file that is open. `path` is for messages.
    File(fs::path path, Handle handle) : path_(std::move(path)), handle_(std::move(handle)) {}

    const fs::path& path() const { return path_; }
    const Handle& handle() const { return handle_; }
    std::uint64_t size() const;
    // Whether `path` leads to this very file, and that has this size.
    bool is_at(const fs::path& path, std::uint64_t size) const;

    std::uint64_t position = 0;  // of the next read
    // The next `limit` bytes; fewer only at the end of the file.
    std::string read(std::size_t limit);
    void write_at(std::uint64_t offset, std::string_view bytes);
    void truncate(std::uint64_t size);
    // Returns when the data is on the disk.
    void sync();

private:
    fs::path path_;
    Handle handle_;
};

inline constexpr std::size_t chunk_size = std::size_t{64} << 10;

// An advisory lock that keeps other writers out of a file. The file must outlive it.
class FileLock {
public:
    enum class Kind { exclusive, shared };

    // Fails with ErrorKind::busy if the file is locked, unless both locks are shared.
    explicit FileLock(const File& file, Kind kind = Kind::exclusive);
    FileLock(const FileLock&) = delete;
    FileLock& operator=(const FileLock&) = delete;
    ~FileLock();

    // False in a forked child, which does not unlock the file either.
    bool is_ours() const { return !owner_.is_other_process(); }

private:
    const File& file_;
    Owner owner_;
};

// A new file outlives a power cut only once its directory is synced.
void sync_directory(const fs::path& path);

// What tells a file or a folder from all others. Nothing if there is none at `path`.
using FileId = std::pair<unsigned long long, unsigned long long>;
std::optional<FileId> file_id(const fs::path& path);

// These are as base / path and fs::absolute(), which in mingw's library break a path such as \\server\share.
fs::path resolve(const fs::path& base, const fs::path& path);
fs::path absolute_path(const fs::path& path);

// False also if it cannot be found out.
bool is_missing(const fs::path& path);

// The absolute path, with every link followed. Nothing if it leads to no file. "" is the working directory.
std::optional<fs::path> real_path(const fs::path& path);

void remove_file(const Location& where);
inline void remove_quietly(const Location& where) {
    (void)guarded([&] { remove_file(where); });
}

// Empty on failure, and on a system where that would keep others from renaming or removing it.
Handle open_folder(const fs::path& path);
// Where an open file or folder is now. If it has been removed, that leads nowhere.
fs::path path_of(const Handle& handle);

// In seconds since the epoch. Nothing if there is no such file.
std::optional<double> modified_time(const fs::path& path);

// True if the folder is new.
bool make_directories(const fs::path& path);

// The sorted names in a directory, with "/" after those of directories. Reads no more than `limit`.
Strings list_directory(const Location& where, std::size_t limit);

}  // namespace mini_agent::detail
