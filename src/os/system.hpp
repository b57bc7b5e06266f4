// What the library needs to know and do as a guest in the host's process.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <thread>
#include <utility>

namespace mini_agent::detail {

namespace fs = std::filesystem;

// Twelve random hex digits.
std::string random_id();

// The thread takes no signal that is meant for the host.
std::thread start_thread(std::function<void()> work);

// Safe inside a signal handler. A handler for fork() would be global state, so forks are noticed by this.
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
