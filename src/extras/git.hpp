#pragma once

#include <filesystem>
#include <string>

#include "os/cancel.hpp"

namespace mini_agent::detail {

// The branch and short status, or "" if git is missing, fails or is slow. It runs no program that the
// repository names, and writes nothing.
std::string git_status(const std::filesystem::path& directory, const CancelToken& cancel);

}  // namespace mini_agent::detail
