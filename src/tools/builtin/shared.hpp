// What the built-in tools have in common.
#pragma once

#include "os/file.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

// The most that one call sends to the model, notices aside.
inline constexpr std::size_t max_output_lines = 2000;
inline constexpr std::size_t max_output_bytes = std::size_t{50} << 10;

inline constexpr const char* path_help = "Absolute, or relative to the working directory";

inline fs::path resolve_path(const fs::path& directory, const std::string& path) {
    if (path.empty()) fail(ErrorKind::invalid_argument, "The path is empty");
    if (path.find('\0') != std::string::npos) fail(ErrorKind::invalid_argument, "The path contains a NUL");
    return directory / path;
}

}  // namespace mini_agent::detail
