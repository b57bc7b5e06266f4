// The arguments and the standard streams, which are numbered 0, 1 and 2.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <cerrno>
#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>

inline bool is_terminal(int stream) { return ::isatty(stream) == 1; }

// Sets the process up, and returns the arguments after the program's name.
inline std::deque<std::string> start_program(int argc, char** argv) { return {argv + 1, argv + argc}; }

// Makes this thread take text for UTF-8, also under LANG=C. Readline would undo a call of setlocale().
inline void use_utf8() {
    static const locale_t utf8 = [] {
        const locale_t plain = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
        return plain ? plain : ::newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
    }();
    if (utf8) ::uselocale(utf8);
}

// Whether the terminal can move its cursor and show colour.
inline bool understands_escapes() {
    const char* type = std::getenv("TERM");
    return type && *type != '\0' && type != std::string_view("dumb");
}

inline bool is_in_background(int stream) {
    const pid_t group = ::tcgetpgrp(stream);
    return group > 0 && group != ::getpgrp();
}

struct TerminalSize {
    int columns = 80, rows = 24;
};

inline TerminalSize terminal_size(int stream) {
    winsize size{};
    if (::ioctl(stream, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return {};
    return {size.ws_col, size.ws_row};
}

inline int columns_of(char32_t c) {
    use_utf8();
    const int width = ::wcwidth(static_cast<wchar_t>(c));
    return width < 0 ? 1 : width;
}

// After a failed read or write: waits if the stream is only non-blocking, and says whether to try again.
inline bool try_again(int stream, short event) {
    if (errno != EAGAIN) return errno == EINTR;
    pollfd wait{stream, event, 0};
    ::poll(&wait, 1, -1);
    return true;
}

// Waits for some bytes. 0 at the end, and -1 on failure.
inline std::ptrdiff_t read_some(int stream, char* buffer, std::size_t size) {
    for (;;) {
        const ssize_t count = ::read(stream, buffer, size);
        if (count >= 0 || !try_again(stream, POLLIN)) return count;
    }
}

inline bool write_all(int stream, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(stream, bytes.data(), bytes.size());
        if (count < 0 && !try_again(stream, POLLOUT)) return false;
        if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    }
    return true;
}

// Whether a pipe or a file has bytes for us. It takes none of them.
inline bool input_is_waiting() {
    int count = 0;
    return !is_terminal(STDIN_FILENO) && ::ioctl(STDIN_FILENO, FIONREAD, &count) == 0 && count > 0;
}

// Paths are UTF-8 in the rest of the program.
inline std::filesystem::path to_path(const std::string& text) { return text; }
inline std::string to_text(const std::filesystem::path& path) { return path.string(); }

// Where programs keep their state. It is relative if that is not known.
inline std::filesystem::path state_directory() {
    const char* named = std::getenv("XDG_STATE_HOME");
    const char* home = std::getenv("HOME");
    if (named && *named == '/') return named;
    return std::filesystem::path(home ? home : "") / ".local/state";
}
