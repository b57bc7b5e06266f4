#pragma once

#include <csignal>

namespace mini_agent::detail {

// A thread that starts while this lives takes no signal that is meant for the host.
struct BlockedSignals {
    BlockedSignals() {
        sigset_t all;
        sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
};

}  // namespace mini_agent::detail
