// Which proxy a request goes through.
#pragma once

#include "core/base64.hpp"
#include "core/text.hpp"
#include "net/transport.hpp"
#include "net/url.hpp"
#include "os/environment.hpp"
#include "os/socket.hpp"

namespace mini_agent::detail {

struct ProxySettings {
    std::string for_http;
    std::string for_https;
    std::string exceptions;  // as in NO_PROXY
};

// Whether `host` is an address inside a range such as 10.0.0.0/8.
static bool in_address_range(const std::string& host, std::string_view range) {
    const std::vector<std::string_view> parts = split(range, "/");
    const std::string address = ip_address_bytes(host);
    const std::string base = ip_address_bytes(std::string(parts.front()));
    int bits = static_cast<int>(base.size()) * 8;
    if (base.empty() || base.size() != address.size()) return false;
    if (parts.size() > 1 && !parse_int(parts[1], bits)) return false;
    for (std::size_t i = 0; i < base.size() && bits > 0; ++i) {
        const auto difference = static_cast<unsigned char>(base[i] ^ address[i]);
        const int free_bits = std::max(8 - bits, 0);
        if (difference >> free_bits != 0) return false;
        bits -= 8;
    }
    return true;
}

static bool bypasses_proxy(const Url& server, const std::string& no_proxy) {
    const std::string list = "localhost,127.0.0.0/8,::1," + to_lower(no_proxy);
    for (std::string_view entry : split(list, ", ")) {
        if (entry == "*" || in_address_range(server.host, entry)) return true;
        entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
        for (const std::string& name : {server.host, server.authority(true)}) {
            if (!entry.empty() && ends_with("." + name, concat(".", entry))) return true;
        }
    }
    return false;
}

inline ProxySettings proxy_settings(const HttpOptions& options) {
    ProxySettings settings{options.proxy, options.proxy, options.no_proxy};
    if (options.use_environment) {
        fill_from_variables(settings.for_http, {"http_proxy", "HTTP_PROXY"});
        fill_from_variables(settings.for_https, {"https_proxy", "HTTPS_PROXY"});
        std::string for_all;
        fill_from_variables(for_all, {"all_proxy", "ALL_PROXY"});
        // It often names a SOCKS proxy for other programs, which is no reason to fail.
        if (contains(for_all, "://") && !starts_with(to_lower(for_all), "http://")) for_all.clear();
        if (settings.for_http.empty()) settings.for_http = for_all;
        if (settings.for_https.empty()) settings.for_https = for_all;
        fill_from_variables(settings.exceptions, {"no_proxy", "NO_PROXY"});
    }
    return settings;
}

// Nothing if the server is reached directly. Fails on a proxy that cannot be used.
inline std::optional<Url> choose_proxy(const ProxySettings& settings, const Url& server) {
    const std::string& proxy = server.tls ? settings.for_https : settings.for_http;
    if (proxy.empty() || bypasses_proxy(server, settings.exceptions)) return std::nullopt;
    if (!contains(proxy, "://")) return parse_url("http://" + proxy, "proxy URL");
    if (!starts_with(to_lower(proxy), "http://")) {
        reject("Only http:// proxies are supported");
    }
    return parse_url(proxy, "proxy URL");
}

inline void add_proxy_credentials(Headers& headers, const Url& proxy) {
    if (proxy.credentials.empty()) return;
    const char* no_password = contains(proxy.credentials, ":") ? "" : ":";
    headers["proxy-authorization"] = "Basic " + encode_base64(proxy.credentials + no_password);
}

}  // namespace mini_agent::detail
