#pragma once

#include <chrono>
#include <memory>

#include "core/config.hpp"

namespace mini_agent {

// Asks work to stop. Copies share one flag, which is never reset. All members are safe from any thread.
class CancelToken {
public:
    CancelToken();
    // There is no move, so that no token is ever empty.
    CancelToken(const CancelToken&) = default;
    CancelToken& operator=(const CancelToken&) = default;

    // Sets the flag and wakes every wait on it. Also safe inside a signal handler.
    void cancel() const noexcept;
    bool cancelled() const noexcept;

    // Sleeps until the time has passed (false) or the token is cancelled (true).
    bool wait_for(std::chrono::milliseconds time) const;

    // A token that is cancelled with this one, and can also be cancelled alone.
    CancelToken child() const;

private:
    friend struct detail::Access;
    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace mini_agent
