// The host's environment.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace mini_agent::detail {

// The variable's value, or "".
std::string environment_variable(const std::string& name);
// All variables, as NAME=value.
std::vector<std::string> environment_variables();
std::filesystem::path temporary_directory();
// Such as "Linux x86_64".
std::string platform_name();

}  // namespace mini_agent::detail
