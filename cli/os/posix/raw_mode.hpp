// Keeps a terminal in the mode that a line editor needs, and gives it back however the program stops.
#pragma once

#include <termios.h>

#include <atomic>
#include <csignal>

#include "streams.hpp"

// There is one at a time. Its static members are safe in a signal handler.
class RawMode {
public:
    explicit RawMode(int fd) {
        if (::tcgetattr(fd, &found) != 0) return;
        raw = found;
        raw.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO | IEXTEN);
        raw.c_iflag &= ~static_cast<tcflag_t>(ICRNL | INLCR | ISTRIP);
        raw.c_cc[VMIN] = 1;
        raw.c_cc[VTIME] = 0;
        raw.c_cc[VINTR] = _POSIX_VDISABLE;  // the editor takes Ctrl-C in its turn among the keys
        brackets_pastes = understands_escapes();
        for (const int number : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU,
                                 SIGVTALRM, SIGPROF, SIGSYS, SIGTRAP}) {
            struct sigaction action {};
            if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL)
                std::signal(number, on_signal);
        }
        terminal = fd;
        enter();
    }
    RawMode(const RawMode&) = delete;
    RawMode& operator=(const RawMode&) = delete;
    ~RawMode() {
        leave();
        terminal = -1;
    }

    static int interrupt_key() { return found.c_cc[VINTR]; }
    static void enter() { set(raw, "\x1B[?2004h"); }
    static void leave() { set(found, "\x1B[?2004l"); }

private:
    static void set(const termios& mode, std::string_view paste_mode) {
        const int fd = terminal;
        if (fd < 0 || is_in_background(fd) || ::tcsetattr(fd, TCSANOW, &mode) != 0) return;
        pollfd output{fd, POLLOUT, 0};  // a terminal that takes no output must not keep us from exiting
        if (brackets_pastes && ::poll(&output, 1, 500) > 0) write_all(fd, paste_mode);
    }

    static void on_signal(int number) {
        leave();
        std::signal(number, SIG_DFL);
        std::raise(number);
    }

    static inline std::atomic<int> terminal{-1};
    static inline termios found{}, raw{};
    static inline bool brackets_pastes = false;
};
