// Which proxy a request goes through.
#pragma once

#include "net/transport.hpp"
#include "net/url.hpp"

namespace mini_agent::detail {

struct ProxySettings {
    std::string for_http;
    std::string for_https;
    std::string exceptions;  // as in NO_PROXY
};

ProxySettings proxy_settings(const HttpOptions& options);

// Nothing if the server is reached directly. Fails on a proxy that cannot be used.
std::optional<Url> choose_proxy(const ProxySettings& settings, const Url& server);

void add_proxy_credentials(Headers& headers, const Url& proxy);

}  // namespace mini_agent::detail
