// From options and the environment to where a request goes and what it carries.
#pragma once

#include "anthropic/anthropic.hpp"

namespace mini_agent::detail {

void fill_from_environment(AnthropicOptions& options);

HttpOptions http_options(const AnthropicOptions& options);

// Where requests go.
struct Endpoint {
    std::string url;
    bool is_anthropic = false;  // the host is Anthropic's own
};

// Fails on a bad setting.
Endpoint make_endpoint(const AnthropicOptions& options);

// The longest that the server may be silent.
std::chrono::milliseconds silence_limit(const AnthropicOptions& options, bool streaming);

// The headers of one attempt, with names in lower case. Fails if a key is needed and missing.
Headers request_headers(const AnthropicOptions& options, const Endpoint& endpoint);

}  // namespace mini_agent::detail
