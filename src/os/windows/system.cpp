#include "os/windows/system.hpp"

#include <random>

#include "core/text.hpp"
#include "os/system.hpp"

namespace mini_agent::detail {

Handle::Handle(int fd) : fd_(fd) {}

Handle::~Handle() {
    const LastError kept;
    if (!*this) return;
    if (close_) {
        close_(fd_);
    } else {
        ::CloseHandle(native(fd_));
    }
    ::SetLastError(kept.code);
}

int process_id() noexcept { return static_cast<int>(::GetCurrentProcessId()); }

std::thread start_thread(std::function<void()> work) { return std::thread(std::move(work)); }

std::string random_id() {
    std::random_device source;
    std::string id;
    while (id.size() < 12) id += "0123456789abcdef"[source() % 16];
    return id;
}

std::wstring to_wide(std::string_view text) {
    std::wstring wide(text.size(), L'\0');
    const int size = static_cast<int>(text.size());
    wide.resize(
        static_cast<std::size_t>(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
    return wide;
}

std::string to_utf8(std::wstring_view text) {
    std::string bytes(3 * text.size(), '\0');
    const int size = static_cast<int>(text.size());
    bytes.resize(static_cast<std::size_t>(
        ::WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), 3 * size, nullptr, nullptr)));
    return bytes;
}

std::string error_text(DWORD code) {
    wchar_t text[512];
    const DWORD size = ::FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr,
                                        code, 0, text, 512, nullptr);
    const std::string message = one_line(to_utf8({text, size}));
    return message.empty() ? concat("error ", code) : message.substr(0, message.find_last_not_of(". ") + 1);
}

PrivateAccess::PrivateAccess() {
    HANDLE opened = nullptr;
    ::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &opened);
    const Handle token = owned(opened);
    struct {
        TOKEN_USER user;
        BYTE id[SECURITY_MAX_SID_SIZE];
    } found{};
    DWORD size = 0;
    wchar_t* id = nullptr;
    const bool made = ::GetTokenInformation(opened, TokenUser, &found, sizeof found, &size) &&
                      ::ConvertSidToStringSidW(found.user.User.Sid, &id) &&
                      ::ConvertStringSecurityDescriptorToSecurityDescriptorW(
                          (L"D:P(A;;FA;;;" + std::wstring(id) + L")").c_str(), SDDL_REVISION_1,
                          &attributes_.lpSecurityDescriptor, nullptr);
    const LastError error;
    ::LocalFree(id);
    if (!made) fail(ErrorKind::file, "Cannot find out who the user is: ", error_text(error.code));
}

}  // namespace mini_agent::detail
