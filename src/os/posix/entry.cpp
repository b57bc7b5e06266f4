#include "os/entry.hpp"

#include <dirent.h>

#include "os/environment.hpp"
#include "os/posix/system.hpp"

namespace mini_agent::detail {

static std::int64_t nanoseconds(const timespec& time) {
    // Unsigned, as a date that a program has set may be out of range.
    const auto seconds = static_cast<std::uint64_t>(time.tv_sec);
    return static_cast<std::int64_t>(seconds * 1000000000 + static_cast<std::uint64_t>(time.tv_nsec));
}

static EntryStatus to_entry_status(const struct stat& found) {
    EntryStatus status;
    if (S_ISREG(found.st_mode)) status.kind = EntryStatus::Kind::file;
    if (S_ISDIR(found.st_mode)) status.kind = EntryStatus::Kind::folder;
    if (S_ISLNK(found.st_mode)) status.kind = EntryStatus::Kind::link;
    status.mode = found.st_mode & 07777U;
    status.size = static_cast<std::uint64_t>(found.st_size);
    status.id = FileId(found.st_dev, found.st_ino);
    status.has_hard_links = S_ISREG(found.st_mode) && found.st_nlink > 1;
#ifdef __APPLE__
    status.modified = nanoseconds(found.st_mtimespec);
    status.changed = nanoseconds(found.st_ctimespec);
#else
    status.modified = nanoseconds(found.st_mtim);
    status.changed = nanoseconds(found.st_ctim);
#endif
    return status;
}

std::optional<EntryStatus> entry_status(const Location& where) {
    struct stat found {};
    if (::fstatat(folder_of(where), where.name.c_str(), &found, AT_SYMLINK_NOFOLLOW) == 0)
        return to_entry_status(found);
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    cannot("examine", where.path);
}

std::optional<std::int64_t> birth_time([[maybe_unused]] const fs::path& path) {
#if defined(__APPLE__)
    struct stat found {};
    if (::lstat(path.c_str(), &found) == 0) return nanoseconds(found.st_birthtimespec);
#elif defined(STATX_BTIME)
    struct statx found {};
    const bool is_found = ::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &found) == 0;
    const bool is_known = is_found && (found.stx_mask & STATX_BTIME) != 0 && found.stx_btime.tv_sec != 0;
    if (is_known) return nanoseconds({found.stx_btime.tv_sec, found.stx_btime.tv_nsec});
#endif
    return std::nullopt;
}

std::vector<FolderEntry> read_folder(const fs::path& path, std::size_t limit) {
    std::vector<FolderEntry> entries;
    for_each_entry(path, [&](int folder, const dirent& entry) {
        struct stat found {};
        if (::fstatat(folder, entry.d_name, &found, AT_SYMLINK_NOFOLLOW) == 0) {
            entries.push_back({entry.d_name, to_entry_status(found)});
        } else if (errno != ENOENT) {
            cannot("list", path);
        }
        return entries.size() < limit;
    });
    return entries;
}

std::string read_link(const fs::path& path) {
    std::error_code error;
    const fs::path target = fs::read_symlink(path, error);
    if (error) cannot("read the link", path, error.value());
    return target.string();
}

void make_link(const fs::path& path, const std::string& target) {
    if (::symlink(target.c_str(), path.c_str()) != 0) cannot("make the link", path);
}

void set_mode(const fs::path& path, unsigned mode) {
    if (::chmod(path.c_str(), static_cast<mode_t>(mode)) != 0) cannot("set the mode of", path);
}

void remove_folder(const fs::path& path) {
    if (::rmdir(path.c_str()) != 0) cannot("remove", path);
}

void rename_file(const fs::path& from, const fs::path& to) {
    if (::rename(from.c_str(), to.c_str()) != 0) cannot("write", to);
}

bool make_private_directories(const fs::path& path) {
    if (::mkdir(path.c_str(), 0700) == 0) return true;
    if (errno == ENOENT && path.has_parent_path()) {
        make_private_directories(path.parent_path());
        if (::mkdir(path.c_str(), 0700) == 0) return true;
    }
    if (errno != EEXIST) cannot("make the folder", path);
    return false;
}

// Anyone can take a name in the temporary folder first.
static fs::path own_temporary_folder() {
    fs::path folder = absolute_path(temporary_directory()) / concat("mini-agent-", ::geteuid());
    make_private_directories(folder);
    struct stat found {};
    if (::lstat(folder.c_str(), &found) != 0) cannot("examine", folder);
    if (!S_ISDIR(found.st_mode) || found.st_uid != ::geteuid())
        fail(ErrorKind::file, folder.string(), " is not a folder of this user");
    return folder;
}

fs::path own_state_folder(const std::string& name) {
    fs::path state = environment_variable("XDG_STATE_HOME");
    if (!state.is_absolute()) state = fs::path(home_directory()) / ".local/state";
    fs::path folder = state / "mini-agent" / name;
    const bool exists = state.is_absolute() && guarded([&] { make_private_directories(folder); });
    if (exists && may_write(folder / ".")) return folder;

    folder = own_temporary_folder() / name;
    make_private_directories(folder);
    return folder;
}

void sync_files(const fs::path& folder, const Strings& names) {
    if (names.empty()) return;
#ifdef __linux__
    // Each fsync() waits for the disk. syncfs() waits once, but also for what other programs have written.
    constexpr std::size_t many = 64;
    if (names.size() > many) {
        const Handle handle = open_folder(folder);
        if (!handle || ::syncfs(handle.get()) != 0) cannot("write", folder);
        return;
    }
#endif
    for (const std::string& name : names) File(folder / name, File::Mode::write).sync();
    sync_directory(folder);
}

}  // namespace mini_agent::detail
