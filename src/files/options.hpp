#pragma once

#include <cstdint>

#include "os/path.hpp"

namespace mini_agent {

// The journal keeps old versions of files for Agent::undo(). Any agents and processes may share one.
struct JournalOptions {
    // Empty: "mini-agent/journal" in the user's state folder. Missing folders are made.
    Path folder{};
    // Past this, it drops its oldest versions.
    std::uint64_t max_size = std::uint64_t{2} << 30;

    // These bound what is copied before a command. A larger file is noticed, but cannot be put back.
    std::uint64_t max_file_size = std::uint64_t{8} << 20;
    // In a working folder with more than this, commands cannot be undone, and a Warning says so.
    std::size_t max_project_files = 50000;
    std::uint64_t max_project_size = std::uint64_t{512} << 20;
};

}  // namespace mini_agent
