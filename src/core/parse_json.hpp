#pragma once

#include <string_view>

#include "core/config.hpp"
#include "core/error.hpp"

namespace mini_agent {

// Parses text that you do not control, as the library parses a server's. Unlike Json::parse, it mends invalid
// UTF-8 and cut surrogate pairs, is not slow on an object with many keys, and refuses over 200 levels.
Result<Json> parse_json(std::string_view text);

}  // namespace mini_agent
