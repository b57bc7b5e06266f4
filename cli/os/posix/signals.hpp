// The signals that end the program, stop it or change its terminal.
#pragma once

#include <csignal>
#include <thread>

#include "../signal_actions.hpp"
#include "raw_mode.hpp"

// Returns when the shell lets the program go on.
inline void stop_until_continued() {
    RawMode::leave();
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    ::pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
    std::raise(SIGTSTP);
    ::pthread_sigmask(SIG_BLOCK, &stop, nullptr);
    RawMode::enter();
}

// Signals are taken by a thread of their own, where anything may be called.
inline void watch_signals(const SignalActions& actions) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH})
        sigaddset(&signals, number);
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals, SIGHUP);  // unless under nohup
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    if (sigismember(&signals, SIGHUP) == 1) std::signal(SIGHUP, SIG_DFL);
    std::signal(SIGPIPE, SIG_IGN);  // these two become errors of the write that causes them
    std::signal(SIGXFSZ, SIG_IGN);
    // These are ignored by default, and some systems then drop them before sigwait() sees them.
    for (const int number : {SIGURG, SIGCONT, SIGWINCH}) std::signal(number, [](int) {});
    std::thread([actions, signals, main_thread = ::pthread_self()] {
        int number = 0;
        for (;;) {
            if (::sigwait(&signals, &number) != 0) continue;
            if (number == SIGTSTP) {
                actions.suspend(stop_until_continued);
            } else if (number == SIGCONT || number == SIGWINCH) {
                if (number == SIGCONT) RawMode::enter();
                actions.redraw();
            } else if (actions.interrupt(number)) {
                break;
            }
        }
        // Output that nobody reads holds up the abort. The signal restarts that write, which then goes
        // nowhere.
        std::this_thread::sleep_for(std::chrono::seconds(1));
        const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
        for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(nowhere, fd);
        ::pthread_kill(main_thread, SIGURG);
        // So does a name lookup, but then no command is running.
        std::this_thread::sleep_for(std::chrono::seconds(3));
        RawMode::leave();
        ::_exit(128 + number);
    }).detach();
}
