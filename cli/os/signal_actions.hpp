// What the program does about signals.
#pragma once

#include <functional>

struct SignalActions {
    // If it returns true, the program has four seconds to end.
    std::function<bool(int number)> interrupt;
    // Is to clear the terminal, and keep off it while it calls `stop`.
    std::function<void(const std::function<void()>& stop)> suspend = [](const std::function<void()>& stop) {
        stop();
    };
    // The terminal has another size, or is ours again.
    std::function<void()> redraw = [] {};
};
