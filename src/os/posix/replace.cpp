// Replacing a file's content without ever leaving it half written.
#include "os/replace.hpp"

#include <sys/file.h>
#ifdef __linux__
#include <sys/xattr.h>
#elif defined(__APPLE__)
#include <copyfile.h>
#endif

#include "core/failure.hpp"
#include "core/text.hpp"
#include "os/posix/system.hpp"
#include "os/system.hpp"

namespace mini_agent::detail {

// Unlike fs::canonical, this also follows a link whose target does not exist yet.
static fs::path follow_links(fs::path path) {
    for (int hops = 0; hops < 40; ++hops) {
        std::error_code no_link;
        const fs::path target = fs::read_symlink(path, no_link);
        if (no_link) return path;
        path = path.parent_path() / target;
    }
    cannot("write", path, ELOOP);
}

// Gives `to` the owner, mode and extended attributes (ACLs among them) of `from`. False if it cannot.
static bool copy_ownership(const File& from, const File& to) {
    const struct stat old = status_of(from);
    const struct stat made = status_of(to);
    const bool same_owner = old.st_uid == made.st_uid && old.st_gid == made.st_gid;
    if (!same_owner && ::fchown(to.handle().get(), old.st_uid, old.st_gid) != 0) return false;
#ifdef __linux__
    std::string names(chunk_size, '\0');
    std::string value(chunk_size, '\0');
    names.resize(static_cast<std::size_t>(
        std::max<ssize_t>(::flistxattr(from.handle().get(), names.data(), names.size()), 0)));
    for (const std::string_view name : split(names, std::string_view("\0", 1))) {
        const ssize_t size = ::fgetxattr(from.handle().get(), name.data(), value.data(), value.size());
        if (size >= 0)
            ::fsetxattr(to.handle().get(), name.data(), value.data(), static_cast<std::size_t>(size), 0);
    }
#elif defined(__APPLE__)
    ::fcopyfile(from.handle().get(), to.handle().get(), nullptr, COPYFILE_ACL | COPYFILE_XATTR);
#endif
    return ::fchmod(to.handle().get(), old.st_mode & 07777) == 0;
}

namespace {

// The new content of a file, in the same folder. Where the system allows, it has no name until it is whole,
// so that a killed process leaves nothing behind.
class Draft {
public:
    Draft(const Location& target, bool is_private)
        : target_(target), temporary_(beside(target, ".mini_agent-" + random_id())) {
        const mode_t mode = is_private ? 0600 : 0666;
        Handle handle;
#if defined(O_TMPFILE) && !defined(MINI_AGENT_DETAIL_LIKE_MACOS)
        // Only /proc can give such a file its name.
        if (::access("/proc/self/fd", F_OK) == 0)
            handle = open_at(beside(target, "."), O_TMPFILE | O_WRONLY, mode);
#endif
        if (!handle) {
            handle = open_at(temporary_, O_WRONLY | O_CREAT | O_EXCL, mode);
            if (!handle) cannot("write", target.path);
            has_name_ = true;
        }
        file_.emplace(target.path, std::move(handle));
    }
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft() {
        if (has_name_) ::unlinkat(folder_of(temporary_), temporary_.name.c_str(), 0);
    }

    File& file() { return *file_; }

    // Gives it the target's name, unless something has that.
    void create_target() {
        if (link_to(target_)) return;
        if (errno == EEXIST || entry_status(target_)) fail_as_changed(target_);
        replace_target();  // this file system has no hard links
    }

    // False if the target is a mount point.
    bool replace_target() {
        if (!has_name_ && !link_to(temporary_)) cannot("write", target_.path);
        has_name_ = true;
        const int folder = folder_of(target_);
        if (::renameat(folder, temporary_.name.c_str(), folder, target_.name.c_str()) != 0) {
            if (errno == EBUSY) return false;
            cannot("write", target_.path);
        }
        has_name_ = false;
        return true;
    }

private:
    bool link_to(const Location& name) const {
        const int folder = folder_of(name);
        if (has_name_) return ::linkat(folder, temporary_.name.c_str(), folder, name.name.c_str(), 0) == 0;
        const std::string open_file = concat("/proc/self/fd/", file_->handle().get());
        return ::linkat(AT_FDCWD, open_file.c_str(), folder, name.name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    }

    const Location target_;
    const Location temporary_;
    std::optional<File> file_;
    bool has_name_ = false;
};

}  // namespace

static void set_mode_if_given(const File& file, const ReplaceOptions& options) {
    if (options.mode && ::fchmod(file.handle().get(), static_cast<mode_t>(*options.mode)) != 0)
        cannot("set the mode of", file.path());
}

static void create_file(const Location& target, std::string_view content, const ReplaceOptions& options) {
    make_directories(target.name.parent_path());
    Draft draft(target, options.mode.has_value());
    draft.file().write_at(0, content);
    set_mode_if_given(draft.file(), options);
    draft.file().sync();
    draft.create_target();
}

// False if a new file cannot stand in for the old one.
static bool replace_by_rename(const Location& target, std::string_view content,
                              const ReplaceOptions& options) {
    if (!may_write(beside(target, "."))) return false;
    const File old(target);
    Draft draft(target, true);
    draft.file().write_at(0, content);
    if (!copy_ownership(old, draft.file())) return false;
    set_mode_if_given(draft.file(), options);
    draft.file().sync();
    require_unchanged(target, options);
    return draft.replace_target();
}

void replace_file(const Location& where, std::string_view content, const ReplaceOptions& options) {
    const Location target = where.folder ? where : follow_links(where.path);
    if (!target.name.has_filename()) cannot("write", where.path, EISDIR);
    struct stat status {};
    if (stat_at(target, status) != 0) {
        if (errno != ENOENT) cannot("write", where.path);
        return create_file(target, content, options);
    }
    // The mode is looked at too, because root may write to any file.
    const bool is_read_only = (status.st_mode & 0222) == 0 || !may_write(target);
    if (is_read_only && !options.mode) fail(ErrorKind::file, where.path.string(), " is read-only");

    const bool must_stay_linked = status.st_nlink > 1 && options.writes_through_hard_links;
    if (!must_stay_linked && replace_by_rename(target, content, options)) return;
    require_unchanged(target, options);
    const unsigned old_mode = status.st_mode & 07777U;
    if (is_read_only) set_mode(target.path, old_mode | 0200U);
    const Result<> written = guarded([&] { overwrite(target, content); });
    if (!written && is_read_only) (void)guarded([&] { set_mode(target.path, old_mode); });
    value_or_fail(written);
    const bool mode_differs = options.mode && (is_read_only || *options.mode != old_mode);
    if (mode_differs) set_mode(target.path, *options.mode);
}

// Closing is not enough: a child that another thread is just starting shares the lock until its exec.
static void unlock_and_close(int fd) {
    ::flock(fd, LOCK_UN);
    ::close(fd);
}

// The lock is on the file itself, so that it holds for all its names and needs no file of its own.
std::optional<Handle> try_lock_for_change(const Location& where) {
    const Result<File> file = guarded([&] { return File(where); });
    if (!file) return Handle();  // the writer will learn why
    Handle lock(::fcntl(file->handle().get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1), unlock_and_close);
    if (!lock) cannot("lock", where.path);
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK) return std::nullopt;
        return Handle();  // this file system has no such lock, and require_unchanged() has to do
    }
    // The writer before us may have put another file in its place since we opened it.
    const struct stat locked = status_of(*file);
    struct stat named {};
    const bool is_current =
        stat_at(where, named) == 0 && named.st_dev == locked.st_dev && named.st_ino == locked.st_ino;
    if (!is_current) return std::nullopt;
    return lock;
}

}  // namespace mini_agent::detail
