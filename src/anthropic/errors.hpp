// What a server's complaint means: its kind, whether to try again, and when.
#pragma once

#include "core/failure.hpp"
#include "anthropic/anthropic.hpp"

namespace mini_agent::detail {

// `status` is 200 for an error inside a reply. The names in `headers` are in lower case.
Failure api_failure(int status, const Headers& headers, std::string_view body);

// The header's value, or "".
std::string header_value(const Headers& headers, const std::string& name);

}  // namespace mini_agent::detail
