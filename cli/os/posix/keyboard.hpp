// The terminal at which the user types, wherever the standard streams lead.
#pragma once

#include <sys/select.h>
#include <termios.h>

#include <memory>

#include "streams.hpp"

class Keyboard {
public:
    // The terminal of standard input, or the controlling one. Null if there is none.
    static std::shared_ptr<Keyboard> open(bool of_input) {
        if (of_input && !is_terminal(STDIN_FILENO)) return nullptr;
        int fd = -1;
        if (const char* name = of_input ? ::ttyname(STDIN_FILENO) : nullptr) fd = ::open(name, flags);
        if (fd < 0) fd = ::open("/dev/tty", flags);
        if (fd < 0 && of_input) fd = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
        return fd < 0 ? nullptr : std::make_shared<Keyboard>(fd);
    }

    explicit Keyboard(int fd) : fd_(fd) {}
    Keyboard(const Keyboard&) = delete;
    Keyboard& operator=(const Keyboard&) = delete;
    ~Keyboard() { ::close(fd_); }

    int stream() const { return fd_; }

    // Whether read() would return at once. -1 waits for that.
    bool wait(int milliseconds) const {
        // On macOS, poll() does not work for /dev/tty.
        fd_set input{};
        FD_SET(fd_, &input);
        timeval time{milliseconds / 1000, milliseconds % 1000 * 1000};
        return ::select(fd_ + 1, &input, nullptr, nullptr, milliseconds < 0 ? nullptr : &time) > 0;
    }

    // "" at the end of input.
    std::string read() const {
        char buffer[4096];
        const std::ptrdiff_t count = read_some(fd_, buffer, sizeof buffer);
        return {buffer, count > 0 ? static_cast<std::size_t>(count) : 0};
    }

    // Whether half a line has been typed that typed_ahead() cannot take.
    static bool holds_text() { return false; }

    // Takes all that has been typed, also the half line that the terminal holds back.
    std::string typed_ahead() const {
        termios before{};
        if (::tcgetattr(fd_, &before) != 0) return "";
        termios unbuffered = before;
        unbuffered.c_lflag &= ~static_cast<tcflag_t>(ICANON);
        unbuffered.c_cc[VMIN] = 0;
        unbuffered.c_cc[VTIME] = 0;
        ::tcsetattr(fd_, TCSANOW, &unbuffered);
        std::string typed;
        for (std::string more = read(); !more.empty(); more = read()) typed += more;
        ::tcsetattr(fd_, TCSANOW, &before);
        return typed;
    }

private:
    static constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int fd_;
};
