#include "os/entry.hpp"

#include "os/environment.hpp"
#include "os/windows/system.hpp"

namespace mini_agent::detail {

static std::int64_t nanoseconds(LARGE_INTEGER time) {
    constexpr std::uint64_t epoch = 116444736000000000;  // in steps of 100 ns since 1601
    return static_cast<std::int64_t>((static_cast<std::uint64_t>(time.QuadPart) - epoch) * 100);
}

// Other reparse points, such as the files of a cloud drive, are files and folders like any other.
static bool is_link_or_junction(const Handle& entry, DWORD attributes) {
    if ((attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return false;
    FILE_ATTRIBUTE_TAG_INFO tag{};
    if (!::GetFileInformationByHandleEx(native(entry), FileAttributeTagInfo, &tag, sizeof tag)) return true;
    return IsReparseTagNameSurrogate(tag.ReparseTag) != 0;
}

std::optional<EntryStatus> entry_status(const Location& where) {
    const Handle entry =
        owned(::CreateFileW(long_name(where.name).c_str(), FILE_READ_ATTRIBUTES,
                            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                            FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT, nullptr));
    if (!entry && LastError().is_missing()) return std::nullopt;
    BY_HANDLE_FILE_INFORMATION facts{};
    FILE_BASIC_INFO times{};
    const bool is_known = entry && ::GetFileInformationByHandle(native(entry), &facts) &&
                          ::GetFileInformationByHandleEx(native(entry), FileBasicInfo, &times, sizeof times);
    if (!is_known) LastError().cannot("examine", where.path);

    EntryStatus status;
    if (is_link_or_junction(entry, facts.dwFileAttributes)) return status;
    status.id = FileId(facts.dwVolumeSerialNumber, joined(facts.nFileIndexHigh, facts.nFileIndexLow));
    status.modified = nanoseconds(times.LastWriteTime);
    // FAT has no time of change.
    status.changed = times.ChangeTime.QuadPart == 0 ? status.modified : nanoseconds(times.ChangeTime);
    if ((facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
        status.kind = EntryStatus::Kind::folder;
        status.mode = 0777;
        return status;
    }
    status.kind = EntryStatus::Kind::file;
    status.mode = (facts.dwFileAttributes & FILE_ATTRIBUTE_READONLY) != 0 ? 0444 : 0666;
    status.size = joined(facts.nFileSizeHigh, facts.nFileSizeLow);
    status.has_hard_links = facts.nNumberOfLinks > 1;
    return status;
}

std::optional<std::int64_t> birth_time(const fs::path& path) {
    WIN32_FILE_ATTRIBUTE_DATA facts{};
    if (!::GetFileAttributesExW(long_name(path).c_str(), GetFileExInfoStandard, &facts)) return std::nullopt;
    LARGE_INTEGER time{};
    time.QuadPart = static_cast<LONGLONG>(
        joined(facts.ftCreationTime.dwHighDateTime, facts.ftCreationTime.dwLowDateTime));
    if (time.QuadPart == 0) return std::nullopt;
    return nanoseconds(time);
}

// A folder's own list has no ids, and its sizes and times may lag, so each entry is opened.
std::vector<FolderEntry> read_folder(const fs::path& path, std::size_t limit) {
    std::vector<FolderEntry> entries;
    for (std::string& name : list_directory(path, limit)) {
        if (ends_with(name, "/")) name.pop_back();
        const auto status = guarded([&] { return entry_status(path / to_path(name)); });
        // One that cannot be opened, as for a name that Windows reserves, is of the kind `other`.
        if (!status) entries.push_back({name, EntryStatus()});
        if (status && *status) entries.push_back({name, **status});
    }
    return entries;
}

std::string read_link(const fs::path& path) {
    fail(ErrorKind::file, "Cannot read the link ", to_text(path), " on Windows");
}

void make_link(const fs::path& path, const std::string& /*target*/) {
    fail(ErrorKind::file, "Cannot make the link ", to_text(path), " on Windows");
}

void set_mode(const fs::path& path, unsigned mode) {
    const std::wstring name = long_name(path);
    const DWORD before = ::GetFileAttributesW(name.c_str());
    if (before == INVALID_FILE_ATTRIBUTES) LastError().cannot("examine", path);
    if ((before & FILE_ATTRIBUTE_DIRECTORY) != 0) return;
    const bool is_read_only = (mode & 0200) == 0;
    const DWORD others = before & ~DWORD{FILE_ATTRIBUTE_READONLY};
    const DWORD after = is_read_only ? others | FILE_ATTRIBUTE_READONLY : others;
    if (after == before) return;
    if (!::SetFileAttributesW(name.c_str(), after == 0 ? FILE_ATTRIBUTE_NORMAL : after))
        LastError().cannot("set the mode of", path);
}

void remove_folder(const fs::path& path) {
    if (!::RemoveDirectoryW(long_name(path).c_str())) LastError().cannot("remove", path);
}

void rename_file(const fs::path& from, const fs::path& to) {
    if (!::MoveFileExW(long_name(from).c_str(), long_name(to).c_str(), MOVEFILE_REPLACE_EXISTING))
        LastError().cannot("write", to);
}

bool make_private_directories(const fs::path& path) {
    if (file_id(path)) return false;
    if (path.parent_path() != path) make_private_directories(path.parent_path());
    if (::CreateDirectoryW(long_name(path).c_str(), PrivateAccess().get())) return true;
    const LastError error;
    if (error.code != ERROR_ALREADY_EXISTS) error.cannot("make the folder", path);
    return false;
}

fs::path own_state_folder(const std::string& name) {
    const fs::path state = to_path(environment_variable("LOCALAPPDATA"));
    fs::path folder = state / "mini-agent" / name;
    if (state.is_absolute() && guarded([&] { make_private_directories(folder); })) return folder;

    folder = temporary_directory() / "mini-agent" / name;
    make_private_directories(folder);
    return folder;
}

void sync_files(const fs::path& folder, const Strings& names) {
    for (const std::string& name : names) File(folder / name, File::Mode::write).sync();
}

}  // namespace mini_agent::detail
