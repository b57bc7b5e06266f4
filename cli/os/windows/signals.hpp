// Ctrl-C, Ctrl-Break and the closing of the console.
#pragma once

#include <csignal>

#include "../signal_actions.hpp"
#include "streams.hpp"

// Windows calls the handler on a new thread. Commands end with the program, as their jobs are closed.
inline void watch_signals(const SignalActions& actions) {
    static const auto* const kept = new SignalActions(actions);
    struct Handler {
        static BOOL WINAPI handle(DWORD event) {
            const int number = event == CTRL_C_EVENT ? SIGINT : SIGTERM;
            if (!kept->interrupt(number)) return TRUE;
            ::Sleep(4000);
            ::ExitProcess(static_cast<UINT>(128 + number));
        }
    };
    ::SetConsoleCtrlHandler(Handler::handle, TRUE);
}
