#pragma once

#include <thread>

#include "os/cancel.hpp"

namespace mini_agent::detail {

// Cancels a token when a time has passed, unless it is destroyed first. It has a thread, so that the token's
// wait_handles() wake too.
class CancelTimer {
public:
    CancelTimer(const CancelToken& token, std::chrono::milliseconds time, const char* reason);
    CancelTimer(const CancelTimer&) = delete;
    CancelTimer& operator=(const CancelTimer&) = delete;
    ~CancelTimer();

private:
    CancelToken stop_;
    std::thread thread_;
};

}  // namespace mini_agent::detail
