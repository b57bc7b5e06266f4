#include <algorithm>

#include "os/windows/system.hpp"

namespace mini_agent::detail {

static OVERLAPPED at_offset(std::uint64_t offset) {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(offset);
    place.OffsetHigh = static_cast<DWORD>(offset >> 32);
    return place;
}

static std::optional<BY_HANDLE_FILE_INFORMATION> facts_of(const Handle& handle) {
    BY_HANDLE_FILE_INFORMATION facts{};
    return handle && ::GetFileInformationByHandle(native(handle), &facts) ? std::optional(facts)
                                                                          : std::nullopt;
}

static std::optional<BY_HANDLE_FILE_INFORMATION> facts_at(const fs::path& path) {
    const auto facts = guarded([&] { return facts_of(open_entry(path)); });
    return facts ? *facts : std::nullopt;
}

static std::optional<FileId> id_in(const std::optional<BY_HANDLE_FILE_INFORMATION>& facts) {
    if (!facts) return std::nullopt;
    return FileId(facts->dwVolumeSerialNumber, joined(facts->nFileIndexHigh, facts->nFileIndexLow));
}

static bool is_folder(const fs::path& path) {
    const auto facts = facts_at(path);
    return facts && (facts->dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

static void require_no_link(const Location& where, const Handle& opened) {
    if (where.folder && !is_same_name(path_of(opened), where.name))
        fail(ErrorKind::file, to_text(where.path), " has become a link");
}

static DWORD disposition_for(File::Mode mode) {
    if (mode == File::Mode::read || mode == File::Mode::write) return OPEN_EXISTING;
    return mode == File::Mode::update_private ? OPEN_ALWAYS : CREATE_NEW;
}

File::File(const Location& where, Mode mode) : path_(where.path) {
    const DWORD access = mode == Mode::read ? GENERIC_READ : GENERIC_READ | GENERIC_WRITE;
    std::optional<PrivateAccess> only_us;
    if (mode == Mode::create_private || mode == Mode::update_private) only_us.emplace();
    handle_ = owned(::CreateFileW(
        long_name(where.name).c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
        only_us ? only_us->get() : nullptr, disposition_for(mode), FILE_ATTRIBUTE_NORMAL, nullptr));
    if (!handle_) {
        LastError error;
        if (is_folder(where.name))
            fail(ErrorKind::file, to_text(path_), " is a directory, not a regular file");
        if (file_id(where.name.parent_path()) && !is_folder(where.name.parent_path()))
            error.code = ERROR_DIRECTORY;
        error.cannot("open", path_);
    }
    if (::GetFileType(native(handle_)) != FILE_TYPE_DISK)
        fail(ErrorKind::file, to_text(path_), " is a device, not a regular file");
    require_no_link(where, handle_);
}

std::uint64_t File::size() const {
    LARGE_INTEGER size{};
    if (!::GetFileSizeEx(native(handle_), &size)) LastError().cannot("examine", path_);
    return static_cast<std::uint64_t>(size.QuadPart);
}

bool File::is_at(const fs::path& path, std::uint64_t size) const {
    return this->size() == size && file_id(path) == id_in(facts_of(handle_));
}

std::optional<FileId> file_id(const fs::path& path) { return id_in(facts_at(path)); }

bool is_missing(const fs::path& path) { return !open_entry(path) && LastError().is_missing(); }

std::string File::read(std::size_t limit) {
    std::string bytes;
    for (DWORD count = 1; count > 0 && bytes.size() < limit;) {
        const std::size_t filled = bytes.size();
        bytes.resize(filled + std::min(limit - filled, chunk_size));
        OVERLAPPED place = at_offset(position);
        if (!::ReadFile(native(handle_), &bytes[filled], static_cast<DWORD>(bytes.size() - filled), &count,
                        &place) &&
            ::GetLastError() != ERROR_HANDLE_EOF)
            LastError().cannot("read", path_);
        position += count;
        bytes.resize(filled + count);
    }
    return bytes;
}

void File::write_at(std::uint64_t offset, std::string_view bytes) {
    while (!bytes.empty()) {
        DWORD count = 0;
        OVERLAPPED place = at_offset(offset);
        const auto size = static_cast<DWORD>(std::min(bytes.size(), 256 * chunk_size));
        if (!::WriteFile(native(handle_), bytes.data(), size, &count, &place))
            LastError().cannot("write", path_);
        bytes.remove_prefix(count);
        offset += count;
    }
}

void File::truncate(std::uint64_t size) {
    FILE_END_OF_FILE_INFO end{};
    end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
    if (!::SetFileInformationByHandle(native(handle_), FileEndOfFileInfo, &end, sizeof end))
        LastError().cannot("write", path_);
}

void File::sync() {
    if (!::FlushFileBuffers(native(handle_))) LastError().cannot("write", path_);
}

// A lock would keep readers from the bytes that it covers, so it covers one far past the end.
static constexpr std::uint64_t locked_byte = std::uint64_t{1} << 62;

FileLock::FileLock(const File& file, Kind kind) : file_(file) {
    OVERLAPPED place = at_offset(locked_byte);
    const DWORD exclusive = kind == Kind::shared ? 0 : LOCKFILE_EXCLUSIVE_LOCK;
    if (::LockFileEx(native(file.handle()), exclusive | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place)) return;
    const LastError error;
    if (error.code == ERROR_LOCK_VIOLATION)
        fail(ErrorKind::busy, to_text(file.path()), " is in use by another writer");
    error.cannot("lock", file.path());
}

FileLock::~FileLock() {
    OVERLAPPED place = at_offset(locked_byte);
    ::UnlockFileEx(native(file_.handle()), 0, 1, 0, &place);
}

// NTFS syncs a file's name along with the file.
void sync_directory(const fs::path& /*path*/) {}

bool make_directories(const fs::path& path) {
    if (path.empty() || is_folder(path)) return false;
    if (path.parent_path() != path) make_directories(path.parent_path());
    if (::CreateDirectoryW(long_name(path).c_str(), nullptr)) return true;
    LastError error;
    if (error.code == ERROR_ALREADY_EXISTS) error.code = ERROR_DIRECTORY;
    if (!is_folder(path)) error.cannot("make the folder", path);
    return !path.has_filename();  // then the call above has made it
}

void remove_file(const Location& where) {
    if (!::DeleteFileW(long_name(where.name).c_str())) LastError().cannot("remove", where.path);
}

Handle open_folder(const fs::path& /*path*/) { return {}; }

Strings list_directory(const Location& where, std::size_t limit) {
    const Handle folder = open_entry(where.name, FILE_LIST_DIRECTORY, FILE_SHARE_READ | FILE_SHARE_WRITE);
    if (!folder) LastError().cannot("list", where.path);
    if (!is_folder(where.name)) LastError{ERROR_DIRECTORY}.cannot("list", where.path);
    require_no_link(where, folder);
    WIN32_FIND_DATAW entry{};
    HANDLE search = ::FindFirstFileW(long_name(where.name / "*").c_str(), &entry);
    if (search == INVALID_HANDLE_VALUE) {
        const LastError error;
        if (!error.is_missing()) error.cannot("list", where.path);
        return {};
    }
    const std::unique_ptr<void, decltype(&::FindClose)> closer(search, ::FindClose);
    Strings names;
    do {
        const std::string name = to_utf8(entry.cFileName);
        if (name != "." && name != "..")
            names.push_back((entry.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? name + "/" : name);
    } while (names.size() < limit && ::FindNextFileW(search, &entry));
    std::sort(names.begin(), names.end());
    return names;
}

std::optional<double> modified_time(const fs::path& path) {
    const auto facts = facts_at(path);
    if (!facts) return std::nullopt;
    constexpr std::int64_t epoch = 116444736000000000;  // in steps of 100 ns since 1601
    const auto time = static_cast<std::int64_t>(
        joined(facts->ftLastWriteTime.dwHighDateTime, facts->ftLastWriteTime.dwLowDateTime));
    return static_cast<double>(time - epoch) / 1e7;
}

}  // namespace mini_agent::detail
