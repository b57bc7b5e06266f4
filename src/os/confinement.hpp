// Holding a command to some folders, away from the network and from other processes.
#pragma once

#include <vector>

#include "os/system.hpp"

namespace mini_agent::detail {

struct Confinement {
    std::vector<fs::path> writable;  // each with all that is below it
    bool has_network = false;
};

// Fails, and says why, unless this system can enforce that.
void require_confinement(bool has_network);

// Calls `start` on a thread that is confined, as is every process that it starts. The rest of the host stays
// free. What `start` throws is thrown here.
void while_confined(const Confinement& confinement, const std::function<void()>& start);

}  // namespace mini_agent::detail
