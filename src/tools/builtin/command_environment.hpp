// The environment that commands get.
#pragma once

#include "core/text.hpp"
#include "os/environment.hpp"

namespace mini_agent::detail {

// The host's variables as NAME=value, without the API's credentials.
inline std::vector<std::string> command_environment() {
    std::vector<std::string> variables = environment_variables();
    const auto is_credential = [](std::string_view variable) {
        return is_one_of(variable.substr(0, variable.find('=')),
                         {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"});
    };
    variables.erase(std::remove_if(variables.begin(), variables.end(), is_credential), variables.end());
    return variables;
}

}  // namespace mini_agent::detail
