// Noticing that the host has forked. A handler for that would be global state.
#pragma once

#include <utility>

namespace mini_agent::detail {

// Safe inside a signal handler.
int process_id() noexcept;

// Remembers the process that owns something. A child of fork() has copies of the parent's handles, and must
// neither use them nor clean up after them.
class Owner {
public:
    bool is_other_process() const { return id_ != process_id(); }
    // Makes this process the owner. True if it was not.
    bool take_over() {
        const int id = process_id();
        return std::exchange(id_, id) != id;
    }

private:
    int id_ = process_id();
};

}  // namespace mini_agent::detail
