// Replacing a file's content without ever leaving it half written.
#include "os/replace.hpp"

#include "core/text.hpp"
#include "os/system.hpp"
#include "os/windows/system.hpp"

namespace mini_agent::detail {

// The new content must not be open to more users than the old, even for a moment.
static void copy_access(const std::wstring& from, const std::wstring& to) {
    DWORD size = 0;
    ::GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
    std::vector<BYTE> access(size);
    if (::GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, access.data(), size, &size))
        ::SetFileSecurityW(to.c_str(), DACL_SECURITY_INFORMATION, access.data());
}

// Writes a file beside `target`, and puts it in its place. False if it cannot take that of an old file.
static bool replace_by_rename(const Location& target, bool exists, std::string_view content,
                              const ReplaceOptions& options) {
    struct Temporary : Location {
        ~Temporary() { remove_quietly(name); }
    } const temporary{beside(target, ".mini_agent-" + random_id())};
    const std::wstring from = long_name(temporary.name);
    const std::wstring to = long_name(target.name);
    try {
        File file(temporary, File::Mode::create);
        if (exists) copy_access(to, from);
        file.write_at(0, content);
        file.sync();
    } catch (const Failure& failure) {
        if (exists && is_missing(temporary.name)) return false;  // the folder takes no new file
        fail(ErrorKind::file, replace_all(failure.what(), to_text(temporary.path), to_text(target.path)));
    }
    if (!exists) {
        if (::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_WRITE_THROUGH)) return true;
        const LastError error;
        if (error.code == ERROR_ALREADY_EXISTS) fail_as_changed(target);
        error.cannot("write", target.path);
    }
    require_unchanged(target, options);
    // This keeps attributes and streams. Without a name for the old file, a failure could lose that.
    const std::wstring old = from + L".old";
    if (::ReplaceFileW(to.c_str(), from.c_str(), old.c_str(), REPLACEFILE_IGNORE_MERGE_ERRORS, nullptr,
                       nullptr)) {
        ::DeleteFileW(old.c_str());
        return true;
    }
    if (!is_missing(target.name) || ::MoveFileExW(old.c_str(), to.c_str(), 0)) return false;
    fail(ErrorKind::file, "Cannot write ", to_text(target.path), ": its old content is now in ",
         to_text(temporary.path), ".old");
}

static void replace_writable_file(const Location& target, bool must_stay_linked, std::string_view content,
                                  const ReplaceOptions& options) {
    (void)File(target, File::Mode::write);  // a rename would get around an access list that forbids writing
    // A file that another program holds open usually cannot be renamed.
    if (!must_stay_linked && replace_by_rename(target, true, content, options)) return;
    require_unchanged(target, options);
    overwrite(target, content);
}

static void replace_old_file(const Location& where, std::string_view content, const ReplaceOptions& options) {
    Location target = where;
    BY_HANDLE_FILE_INFORMATION facts{};
    {
        const File old(where);
        ::GetFileInformationByHandle(native(old.handle()), &facts);
        if (const fs::path real = path_of(old.handle()); !real.empty()) target.name = real;
    }
    const bool is_read_only = (facts.dwFileAttributes & FILE_ATTRIBUTE_READONLY) != 0;
    if (is_read_only && !options.mode) fail(ErrorKind::file, to_text(where.path), " is read-only");

    const bool must_stay_linked = facts.nNumberOfLinks > 1 && options.writes_through_hard_links;
    if (is_read_only) set_mode(target.name, 0666);
    const Result<> written =
        guarded([&] { replace_writable_file(target, must_stay_linked, content, options); });
    if (!written && is_read_only) (void)guarded([&] { set_mode(target.name, 0444); });
    value_or_fail(written);
}

void replace_file(const Location& where, std::string_view content, const ReplaceOptions& options) {
    if (!where.name.has_filename()) fail_errno("Cannot write " + to_text(where.path), EISDIR);
    if (is_missing(where.name)) {
        if (!where.folder) make_directories(where.name.parent_path());
        replace_by_rename(where, false, content, options);
    } else {
        replace_old_file(where, content, options);
    }
    if (options.mode) set_mode(where.name, *options.mode);
}

static void release_and_close(int mutex) {
    ::ReleaseMutex(native(mutex));
    ::CloseHandle(native(mutex));
}

// A file has no name for a moment while it is replaced, so the lock is a mutex that is named after its path.
std::optional<Handle> try_lock_for_change(const Location& where) {
    std::wstring path = long_name(where.name);
    std::replace(path.begin(), path.end(), L'\\', L'/');
    constexpr std::size_t longest = 200;  // two paths that end alike only share a lock
    if (path.size() > longest) path.erase(0, path.size() - longest);
    const std::wstring name = L"Global\\mini_agent-" + to_wide(to_lower(to_utf8(path)));
    Handle mutex = owned(::CreateMutexW(nullptr, FALSE, name.c_str()));
    if (!mutex) {
        if (LastError().code == ERROR_ACCESS_DENIED) return std::nullopt;  // another user has it
        return Handle();
    }
    if (::WaitForSingleObject(native(mutex), 0) == WAIT_TIMEOUT) return std::nullopt;
    return Handle(mutex.release(), release_and_close);
}

}  // namespace mini_agent::detail
