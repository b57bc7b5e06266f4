// What the sources for Windows share: handles, wide text, errors and waiting.
#pragma once

#include <vector>

#include "os/file.hpp"
#include "os/wait.hpp"
#include "os/windows/headers.hpp"

namespace mini_agent::detail {

// Windows promises that a handle fits into 32 bits.
inline HANDLE native(int handle) { return LongToHandle(handle); }
inline HANDLE native(const Handle& handle) { return native(handle.get()); }
// Empty for either of the values that stand for failure.
inline Handle owned(HANDLE handle) { return Handle(handle ? static_cast<int>(HandleToLong(handle)) : -1); }
inline Handle make_event() { return owned(::CreateEventW(nullptr, TRUE, FALSE, nullptr)); }

inline std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

std::wstring to_wide(std::string_view text);
std::string to_utf8(std::wstring_view text);

// For a function that fills a buffer, or returns the size that it needs. "" if it fails.
template <class F>
std::wstring wide_result(const F& fill) {
    for (std::wstring text(MAX_PATH, L'\0');;) {
        const std::size_t size = fill(text.data(), static_cast<DWORD>(text.size()));
        const bool fits = size < text.size();
        text.resize(fits ? size : size + 1);
        if (fits) return text;
    }
}

std::string error_text(DWORD code);
// Takes the last error before anything else can change it, as building a message may.
struct LastError {
    [[noreturn]] void cannot(const char* verb, const fs::path& path) const {
        const std::string what = concat("Cannot ", verb, " ", to_text(path));
        if (is_missing() || code == ERROR_DIRECTORY) fail_errno(what, is_missing() ? ENOENT : ENOTDIR);
        fail(ErrorKind::file, what, ": ", error_text(code));
    }
    bool is_missing() const { return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND; }
    DWORD code = ::GetLastError();
};

// Waits until one of the handles is signalled. False if the deadline passes or the token is cancelled first.
bool wait_signalled(std::vector<HANDLE> handles, Clock::time_point deadline, const CancelToken& cancel);

// The absolute form that has no limit of 260 characters. Fails for the name of a device or of a stream.
std::wstring long_name(const fs::path& path);
// Opens a file or a folder for its attributes.
Handle open_entry(const fs::path& path, DWORD access = 0,
                  DWORD share = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
bool is_same_name(const fs::path& a, const fs::path& b);

// Lets only this user at what is created with it.
class PrivateAccess {
public:
    PrivateAccess();
    PrivateAccess(const PrivateAccess&) = delete;
    PrivateAccess& operator=(const PrivateAccess&) = delete;
    ~PrivateAccess() { ::LocalFree(attributes_.lpSecurityDescriptor); }

    SECURITY_ATTRIBUTES* get() { return &attributes_; }

private:
    SECURITY_ATTRIBUTES attributes_{sizeof(SECURITY_ATTRIBUTES), nullptr, FALSE};
};

}  // namespace mini_agent::detail
