// The host's environment.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "os/system.hpp"

namespace mini_agent::detail {

// The variable's value, or "".
std::string environment_variable(const std::string& name);
// Gives an empty `field` the value of the first of these variables that is set.
inline void fill_from_variables(std::string& field, std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (field.empty()) field = trim(environment_variable(name));
    }
}
// All variables, as NAME=value.
Strings environment_variables();
// The NAME of one, for comparing. It is in capitals where case means nothing.
std::string variable_name(const std::string& variable);
// "" if it is not known.
std::string home_directory();
fs::path temporary_directory();
// Such as "Linux x86_64".
std::string platform_name();

}  // namespace mini_agent::detail
