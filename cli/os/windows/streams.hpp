// The arguments and the standard streams. posix/streams.hpp describes the functions.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>
// It needs the above.
#include <shellapi.h>

#include <cerrno>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>

// The stream after the standard ones is the console itself.
inline constexpr int console_stream = 3;

inline HANDLE handle_of(int stream) {
    constexpr DWORD standard_handles[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
    if (stream != console_stream) return ::GetStdHandle(standard_handles[stream]);
    static HANDLE console = ::CreateFileW(L"CONOUT$", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_WRITE, nullptr,
                                          OPEN_EXISTING, 0, nullptr);
    return console;
}

inline bool is_terminal(int stream) {
    DWORD mode = 0;
    return ::GetConsoleMode(handle_of(stream), &mode) != FALSE;
}

inline std::wstring to_utf16(std::string_view text) {
    std::wstring wide(text.size(), L'\0');
    const int size = static_cast<int>(text.size());
    wide.resize(
        static_cast<std::size_t>(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
    return wide;
}

inline std::string from_utf16(std::wstring_view text) {
    std::string bytes(3 * text.size(), '\0');
    const int size = static_cast<int>(text.size());
    bytes.resize(static_cast<std::size_t>(
        ::WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), 3 * size, nullptr, nullptr)));
    return bytes;
}

inline std::filesystem::path to_path(const std::string& text) { return to_utf16(text); }
inline std::string to_text(const std::filesystem::path& path) { return from_utf16(path.native()); }

// The arguments of main() are in the code page, which lacks most characters.
inline std::deque<std::string> start_program(int /*argc*/, char** /*argv*/) {
    int count = 0;
    wchar_t** words = ::CommandLineToArgvW(::GetCommandLineW(), &count);
    std::deque<std::string> arguments;
    for (int i = 1; i < count; ++i) arguments.push_back(from_utf16(words[i]));
    ::LocalFree(words);
    return arguments;
}

// The console's mode is left as it is. Windows Terminal, for one, has escapes turned on.
inline bool understands_escapes() {
    DWORD mode = 0;
    return ::GetConsoleMode(handle_of(2), &mode) && (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

inline bool is_in_background(int /*stream*/) { return false; }

struct TerminalSize {
    int columns = 80, rows = 24;
};

inline TerminalSize terminal_size(int stream) {
    CONSOLE_SCREEN_BUFFER_INFO info{};
    if (!::GetConsoleScreenBufferInfo(handle_of(stream), &info) || info.dwSize.X <= 0) return {};
    return {info.dwSize.X, info.srWindow.Bottom - info.srWindow.Top + 1};
}

// A rough rule, as Windows has no wcwidth().
inline int columns_of(char32_t c) { return c >= 0x2E80 ? 2 : 1; }

// Waits for a line of the console. "" at the end of input, which is Ctrl-Z.
inline std::string read_console(HANDLE console) {
    for (std::wstring line;;) {
        wchar_t buffer[4096];
        DWORD count = 0;
        ::SetLastError(ERROR_SUCCESS);
        const bool done = ::ReadConsoleW(console, buffer, 4096, &count, nullptr) != FALSE;
        if (count == 0 && ::GetLastError() == ERROR_OPERATION_ABORTED) continue;  // Ctrl-C
        line.append(buffer, count);
        if (!done || count == 0 || line[0] == 0x1A) return "";
        if (line.back() == L'\n') return from_utf16(line);
    }
}

inline std::ptrdiff_t read_some(int stream, char* buffer, std::size_t size) {
    if (is_terminal(stream)) {
        static std::string unread;
        if (unread.empty()) unread = read_console(handle_of(stream));
        const std::size_t count = unread.copy(buffer, size);
        unread.erase(0, count);
        return static_cast<std::ptrdiff_t>(count);
    }
    DWORD count = 0;
    if (::ReadFile(handle_of(stream), buffer, static_cast<DWORD>(size), &count, nullptr))
        return static_cast<std::ptrdiff_t>(count);
    const DWORD error = ::GetLastError();
    errno = EIO;
    return error == ERROR_BROKEN_PIPE || error == ERROR_HANDLE_EOF ? 0 : -1;
}

inline bool write_all(int stream, std::string_view bytes) {
    DWORD count = 0;
    if (is_terminal(stream)) {
        const std::wstring wide = to_utf16(bytes);
        return ::WriteConsoleW(handle_of(stream), wide.data(), static_cast<DWORD>(wide.size()), &count,
                               nullptr) != FALSE;
    }
    for (; !bytes.empty(); bytes.remove_prefix(count)) {
        if (!::WriteFile(handle_of(stream), bytes.data(), static_cast<DWORD>(bytes.size()), &count, nullptr))
            return false;
    }
    return true;
}

inline bool input_is_waiting() {
    DWORD count = 0;
    if (::GetFileType(handle_of(0)) == FILE_TYPE_DISK)
        return ::SetFilePointer(handle_of(0), 0, nullptr, FILE_CURRENT) <
               ::GetFileSize(handle_of(0), nullptr);
    return ::PeekNamedPipe(handle_of(0), nullptr, 0, nullptr, &count, nullptr) && count > 0;
}

// Where programs keep their state. It is relative if that is not known.
inline std::filesystem::path state_directory() {
    const wchar_t* named = ::_wgetenv(L"LOCALAPPDATA");
    return named ? named : L"";
}
