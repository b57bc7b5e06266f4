// From options and the environment to where a request goes and what it carries.
#pragma once

#include "anthropic/anthropic.hpp"

namespace mini_agent::detail {

struct Url {
    bool tls = false;
    std::string credentials;  // "user:password", decoded
    std::string host;         // in lower case, without brackets
    int port = 0;
    std::string path;  // with the query

    // host:port, as HTTP writes it. The scheme's own port is left out unless `with_port`.
    std::string authority(bool with_port) const;
};

struct Route {
    Url server;
    std::optional<Url> proxy;
    std::string ca_file;
    std::string ca_dir;
};

void fill_from_environment(AnthropicOptions& options);

// Fails on a bad setting.
Route make_route(const AnthropicOptions& options);

// The headers of one attempt, with names in lower case. Fails on a bad one, or a missing key.
Headers request_headers(const AnthropicOptions& options, const Route& route);

}  // namespace mini_agent::detail
