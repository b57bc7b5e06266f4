// Replacing a file's content without ever leaving it half written.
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

// Writes a file beside `target` and renames it. False if that file cannot stand in for `old`.
static bool replace_by_rename(const Location& target, const File* old, std::string_view content) {
    struct Temporary : Location {
        ~Temporary() { ::unlinkat(folder_of(*this), name.c_str(), 0); }
    } const temporary{beside(target, ".mini_agent-" + random_id())};
    try {
        File file(temporary, old ? File::Mode::create_private : File::Mode::create);
        file.write_at(0, content);
        if (old && !copy_ownership(*old, file)) return false;
        file.sync();
    } catch (const Failure& failure) {
        fail(ErrorKind::file, replace_all(failure.what(), temporary.path.string(), target.path.string()));
    }
    if (::renameat(folder_of(target), temporary.name.c_str(), folder_of(target), target.name.c_str()) == 0)
        return true;
    if (old && errno == EBUSY) return false;  // the file is a mount point
    cannot("write", target.path);
}

static bool may_write(const Location& where) {
    return ::faccessat(folder_of(where), where.name.c_str(), W_OK, AT_EACCESS) == 0;
}

void replace_file(const Location& where, std::string_view content) {
    const Location target = where.folder ? where : follow_links(where.path);
    if (!target.name.has_filename()) cannot("write", where.path, EISDIR);
    struct stat status {};
    if (stat_at(target, status) != 0) {
        if (errno != ENOENT) cannot("write", where.path);
        make_directories(target.name.parent_path());
        return void(replace_by_rename(target, nullptr, content));
    }
    // The mode is looked at too, because root may write to any file.
    if ((status.st_mode & 0222) == 0 || !may_write(target))
        fail(ErrorKind::file, where.path.string(), " is read-only");
    const bool may_rename = may_write(beside(target, "."));
    const File old(target);
    if (status.st_nlink > 1 || !may_rename || !replace_by_rename(target, &old, content)) {
        File file(target, File::Mode::write);
        overwrite(file, content);
    }
}

}  // namespace mini_agent::detail
