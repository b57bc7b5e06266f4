// Names of files, and where they lead.
#include "core/shared.hpp"
#include "core/text.hpp"
#include "os/windows/system.hpp"

namespace mini_agent::detail {

fs::path to_path(std::string_view text) { return to_wide(text); }
std::string to_text(const fs::path& path) { return to_utf8(path.native()); }

// In any folder, and with any extension. Few programs could open or remove a file with such a name.
static bool is_reserved(std::string_view name) {
    const std::string base = to_lower(trim(name.substr(0, name.find_first_of(".:"))));
    const bool is_port = (starts_with(base, "com") || starts_with(base, "lpt")) &&
                         is_one_of(base.substr(3), {"1", "2", "3", "4", "5", "6", "7", "8", "9", "\xC2\xB9",
                                                    "\xC2\xB2", "\xC2\xB3"});
    return is_port || is_one_of(base, {"con", "prn", "aux", "nul", "conin$", "conout$"});
}

static std::wstring without_prefix(const std::wstring& name) {
    if (name.rfind(LR"(\\?\UNC\)", 0) == 0) return L"\\" + name.substr(7);
    return name.rfind(LR"(\\?\)", 0) == 0 && name.find(L':') == 5 ? name.substr(4) : name;
}

std::wstring long_name(const fs::path& path) {
    const std::wstring given = path.empty() ? L"." : without_prefix(path.native());
    const std::string text = to_utf8(given);
    std::wstring full = wide_result(
        [&](wchar_t* name, DWORD size) { return ::GetFullPathNameW(given.c_str(), size, name, nullptr); });
    if (full.rfind(LR"(\\?\Volume{)", 0) == 0) return full;
    const std::vector<std::string_view> steps = split(text, "/\\");
    if (full.rfind(LR"(\\.\)", 0) == 0 || full.rfind(LR"(\\?\)", 0) == 0 || any_of(steps, is_reserved))
        fail(ErrorKind::file, text, " is a device, or has a name that Windows reserves for one");
    if (full.find(L':', 2) != npos)
        fail(ErrorKind::file, text, " has a colon, with which Windows would take it for a hidden stream");
    return full.rfind(LR"(\\)", 0) == 0 ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

fs::path resolve(const fs::path& base, const fs::path& path) {
    const bool has_two_slashes = !path.empty() && path.native().find_first_not_of(L"/\\") >= 2;
    return has_two_slashes ? path : base / path;
}

fs::path absolute_path(const fs::path& path) { return without_prefix(long_name(path)); }

Handle open_entry(const fs::path& path, DWORD access, DWORD share) {
    return owned(::CreateFileW(long_name(path).c_str(), access, share, nullptr, OPEN_EXISTING,
                               FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

fs::path path_of(const Handle& handle) {
    return without_prefix(wide_result([&](wchar_t* name, DWORD size) {
        return ::GetFinalPathNameByHandleW(native(handle), name, size, 0);
    }));
}

std::optional<fs::path> real_path(const fs::path& path) {
    const Result<fs::path> real = guarded([&] { return path_of(open_entry(path)); });
    return real && !real->empty() ? std::optional(*real) : std::nullopt;
}

bool is_same_name(const fs::path& a, const fs::path& b) {
    return ::CompareStringOrdinal(a.c_str(), -1, b.c_str(), -1, TRUE) == CSTR_EQUAL;
}

static bool is_beneath(const fs::path& root, const fs::path& path, bool by_case = false) {
    const auto same = [&](const fs::path& a, const fs::path& b) {
        return by_case ? a == b : is_same_name(a, b);
    };
    const auto left = std::mismatch(root.begin(), root.end(), path.begin(), path.end(), same).first;
    return left == root.end() || left->empty();
}

// The system follows links, and we check where each step has led. The folder is held open, so that neither it
// nor one above it can be renamed. File and list_directory() check the last step once they have opened it.
Location locate_beneath(const fs::path& root, const fs::path& path, bool make_folders) {
    const auto refuse = [&] {
        fail(ErrorKind::file, "Cannot reach ", to_text(path),
             ": it is outside the folder that the tools are held to");
    };
    const auto hold = [&](const fs::path& folder) {
        Handle handle = open_entry(folder, FILE_LIST_DIRECTORY, FILE_SHARE_READ | FILE_SHARE_WRITE);
        if (!handle) LastError().cannot("reach", path);
        return new_shared<const Handle>(std::move(handle));
    };
    Location here(path);
    here.folder = hold(root);
    const fs::path real_root = path_of(*here.folder);
    if (real_root.empty())
        fail(ErrorKind::file, "Cannot reach ", to_text(path), ": its drive cannot say where links lead");
    const fs::path named_root = absolute_path(root / ".");
    const fs::path wanted = absolute_path(resolve(root, path));
    if (!is_beneath(named_root, wanted) && !is_beneath(real_root, wanted)) refuse();
    const fs::path& base = is_beneath(named_root, wanted) ? named_root : real_root;

    here.name = real_root;
    auto step = std::mismatch(base.begin(), base.end(), wanted.begin(), wanted.end(), is_same_name).second;
    for (; step != wanted.end() && !step->empty(); ++step) {
        const fs::path next = here.name / *step;
        const bool is_last = std::next(step) == wanted.end();
        if (!is_last && make_folders && wanted.has_filename())
            ::CreateDirectoryW(long_name(next).c_str(), nullptr);
        if (!is_last) here.folder = hold(next);
        here.name = is_last ? real_path(next).value_or(next) : path_of(*here.folder);
        // Both names are the system's own, and case counts in some folders.
        if (!is_beneath(real_root, here.name, true)) refuse();
        if (is_last && !is_same_name(here.name, next)) here.folder = hold(here.name.parent_path());
    }
    return here;
}

}  // namespace mini_agent::detail
