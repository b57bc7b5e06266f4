// From options and the environment to where a request goes and what it carries.
#pragma once

#include "anthropic/anthropic.hpp"
#include "core/failure.hpp"
#include "core/text.hpp"
#include "net/url.hpp"
#include "os/environment.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

// Where requests go.
struct Endpoint {
    std::string url;
    bool is_anthropic = false;  // the host is Anthropic's own
};

static constexpr std::string_view anthropic_host = "api.anthropic.com";

// Adds what is missing of /v1/messages.
static std::string messages_path(std::string_view given) {
    std::string path(given.substr(0, given.find('?')));
    const std::string query(given.substr(path.size()));
    path.erase(path.find_last_not_of('/') + 1);
    if (!ends_with(path, "/v1/messages")) path += ends_with(path, "/v1") ? "/messages" : "/v1/messages";
    return path + query;
}

// True if it has passed over a token, as there is a key too.
inline bool fill_from_environment(AnthropicOptions& options) {
    bool has_both = false;
    if (options.api_key.empty() && options.auth_token.empty()) {
        fill_from_variables(options.api_key, {"ANTHROPIC_API_KEY"});
        fill_from_variables(options.auth_token, {"ANTHROPIC_AUTH_TOKEN"});
        has_both = !options.api_key.empty() && !options.auth_token.empty();
        if (has_both) options.auth_token.clear();
    }
    fill_from_variables(options.base_url, {"ANTHROPIC_BASE_URL"});

    Headers headers;
    const std::string custom = environment_variable("ANTHROPIC_CUSTOM_HEADERS");
    for (const std::string_view line : split(custom, "\n")) {
        const std::size_t colon = line.find(':');
        if (colon != npos) headers[to_lower(trim(line.substr(0, colon)))] = line.substr(colon + 1);
    }
    for (const auto& [name, value] : options.headers) headers[to_lower(name)] = value;
    options.headers = std::move(headers);
    return has_both;
}

inline HttpOptions http_options(const AnthropicOptions& options) {
    return {options.use_environment,
            options.connect_timeout,
            options.proxy,
            options.no_proxy,
            options.ca_file,
            options.ca_dir,
            options.max_idle_connections,
            options.idle_timeout,
            options.client_cert,
            options.client_key};
}

// Fails on a bad setting.
inline Endpoint make_endpoint(const AnthropicOptions& options) {
    const auto require = [](bool holds, const char* rule) {
        if (!holds) reject(rule);
    };
    require(options.max_tokens >= 0, "max_tokens cannot be negative");
    require(options.extra_body.is_null() || options.extra_body.is_object(),
            "extra_body must be a JSON object");
    require(!options.extra_body.contains("messages"), "extra_body cannot set \"messages\"");

    const std::string base = options.base_url.empty() ? concat("https://", anthropic_host) : options.base_url;
    const Url server = parse_url(base, "base URL");
    require(server.credentials.empty(), "The base URL cannot hold a password; set an Authorization header");
    return {server.origin() + messages_path(server.path), server.host == anthropic_host};
}

// The longest that the server may be silent.
inline Millis silence_limit(const AnthropicOptions& options, bool streaming) {
    if (streaming) return options.timeout;
    if (options.unstreamed_timeout) return *options.unstreamed_timeout;
    // A slow reply takes an hour for 128,000 tokens.
    return Millis(std::chrono::hours(1)) * std::max(options.max_tokens, 32000) / 128000;
}

// The headers of one attempt, with names in lower case. Fails if a key is needed and missing.
inline Headers request_headers(const AnthropicOptions& options, const Endpoint& endpoint) {
    // Other servers are only known to take the older version.
    Headers headers = {{"content-type", "application/json"},
                       {"anthropic-version", endpoint.is_anthropic ? "2026-10-21" : "2023-06-01"},
                       {"accept-encoding", "identity"},
                       {"user-agent", "mini_agent"}};
    const auto set = [&](const std::string& name, std::string_view given) {
        const std::string_view value = trim(given);
        headers[to_lower(name)] = value;
        if (value.empty()) headers.erase(to_lower(name));
    };
    set("x-api-key", options.api_key);
    if (!options.auth_token.empty()) set("authorization", "Bearer " + options.auth_token);
    for (const auto& [name, value] : options.headers) set(name, value);
    if (options.get_headers) {
        for (const auto& [name, value] : options.get_headers()) set(name, value);
    }
    if (endpoint.is_anthropic && !options.transport &&
        headers.count("x-api-key") + headers.count("authorization") == 0)
        fail_with_hint(ErrorKind::auth, "No API key",
                       "set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a server that needs none");
    return headers;
}

}  // namespace mini_agent::detail
