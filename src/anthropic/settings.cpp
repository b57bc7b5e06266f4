#include "anthropic/settings.hpp"

#include <charconv>

#include "core/failure.hpp"
#include "core/text.hpp"
#include "os/environment.hpp"
#include "os/socket.hpp"

namespace mini_agent::detail {

static constexpr std::string_view anthropic_host = "api.anthropic.com";

// Whether all of `text` is a number.
static bool parse_int(std::string_view text, int& number, int base = 10) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    return error == std::errc() && end == text.data() + text.size() && number >= 0;
}

static bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; }

static std::string percent_decode(std::string_view text) {
    std::string decoded;
    while (!text.empty()) {
        int byte = 0;
        const bool escaped =
            text.front() == '%' && text.size() >= 3 && parse_int(text.substr(1, 2), byte, 16);
        decoded += escaped ? static_cast<char>(byte) : text.front();
        text.remove_prefix(escaped ? 3 : 1);
    }
    return decoded;
}

std::string Url::authority(bool with_port) const {
    const std::string name = contains(host, ":") ? "[" + host + "]" : host;
    return with_port || port != (tls ? 443 : 80) ? name + ":" + std::to_string(port) : name;
}

static Url parse_url(std::string_view text, const std::string& what) {
    text = trim(text);
    const auto refuse = [&, whole = text](const std::string& why) {
        // What precedes an @ may be a password.
        const std::string shown(whole.substr(whole.rfind('@') + 1));
        fail(ErrorKind::invalid_argument, "Bad " + what + " \"" + one_line(shown) + "\": " + why);
    };
    Url url;
    const std::string lower = to_lower(text);
    url.tls = starts_with(lower, "https://");
    if (!url.tls && !starts_with(lower, "http://")) refuse("it must begin with http:// or https://");
    if (contains(text, " ") || std::any_of(text.begin(), text.end(), is_control))
        refuse("it has a space in it");
    text.remove_prefix(text.find("://") + 3);
    std::string_view authority = text.substr(0, text.find_first_of("/?#"));
    url.path = split(text.substr(authority.size()), "#").front();
    if (const std::size_t at = authority.rfind('@'); at != std::string_view::npos) {
        url.credentials = percent_decode(authority.substr(0, at));
        authority.remove_prefix(at + 1);
    }
    const bool bracketed = starts_with(authority, "[");
    const std::string_view host =
        authority.substr(0, bracketed ? authority.find(']') + 1 : authority.find(':'));
    if (host.size() < (bracketed ? 3U : 1U)) refuse("it names no host");
    url.host = to_lower(bracketed ? host.substr(1, host.size() - 2) : host);
    url.port = url.tls ? 443 : 80;
    const std::string_view port = authority.substr(host.size());
    if (!port.empty() &&
        (port[0] != ':' || !parse_int(port.substr(1), url.port) || url.port < 1 || url.port > 65535)) {
        refuse("the port must be a number from 1 to 65535");
    }
    return url;
}

// Adds what is missing of /v1/messages.
static std::string messages_path(std::string_view given) {
    std::string path(given.substr(0, given.find('?')));
    const std::string query(given.substr(path.size()));
    path.erase(path.find_last_not_of('/') + 1);
    if (!ends_with(path, "/v1/messages")) path += ends_with(path, "/v1") ? "/messages" : "/v1/messages";
    return path + query;
}

// Whether `host` is an address inside a range such as 10.0.0.0/8.
static bool in_address_range(const std::string& host, std::string_view range) {
    const std::vector<std::string_view> parts = split(range, "/");
    const std::string address = ip_address_bytes(host);
    const std::string base = ip_address_bytes(std::string(parts.front()));
    int bits = static_cast<int>(base.size()) * 8;
    if (base.empty() || base.size() != address.size() || (parts.size() > 1 && !parse_int(parts[1], bits)))
        return false;
    for (std::size_t i = 0; i < base.size() && bits > 0; ++i, bits -= 8) {
        if (static_cast<unsigned char>(base[i] ^ address[i]) >> std::max(8 - bits, 0) != 0) return false;
    }
    return true;
}

static bool bypasses_proxy(const Url& server, const std::string& no_proxy) {
    const std::string list = "localhost,127.0.0.0/8,::1," + to_lower(no_proxy);
    for (std::string_view entry : split(list, ", ")) {
        if (entry == "*" || in_address_range(server.host, entry)) return true;
        entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
        for (const std::string& name : {server.host, server.authority(true)}) {
            if (!entry.empty() && ends_with("." + name, "." + std::string(entry))) return true;
        }
    }
    return false;
}

void fill_from_environment(AnthropicOptions& options) {
    const auto fill = [](std::string& field, std::initializer_list<const char*> names) {
        for (const char* name : names) {
            if (field.empty()) field = trim(environment_variable(name));
        }
    };
    if (options.api_key.empty() && options.auth_token.empty()) {
        fill(options.api_key, {"ANTHROPIC_API_KEY"});
        fill(options.auth_token, {"ANTHROPIC_AUTH_TOKEN"});
    }
    fill(options.base_url, {"ANTHROPIC_BASE_URL"});
    if (starts_with(to_lower(trim(options.base_url)), "http://")) {
        fill(options.proxy, {"http_proxy", "HTTP_PROXY"});
    } else {
        fill(options.proxy, {"https_proxy", "HTTPS_PROXY"});
    }
    fill(options.no_proxy, {"no_proxy", "NO_PROXY"});
    fill(options.ca_file, {"SSL_CERT_FILE"});
    fill(options.ca_dir, {"SSL_CERT_DIR"});

    Headers headers;
    const std::string custom = environment_variable("ANTHROPIC_CUSTOM_HEADERS");
    for (const std::string_view line : split(custom, "\n")) {
        const std::size_t colon = line.find(':');
        if (colon != std::string_view::npos)
            headers[to_lower(trim(line.substr(0, colon)))] = line.substr(colon + 1);
    }
    for (const auto& [name, value] : options.headers) headers[to_lower(name)] = value;
    options.headers = std::move(headers);
}

Route make_route(const AnthropicOptions& options) {
    const auto require = [](bool holds, const char* rule) {
        if (!holds) fail(ErrorKind::invalid_argument, rule);
    };
    require(options.max_tokens > 0, "max_tokens must be at least 1");
    require(options.extra_body.is_null() || options.extra_body.is_object(),
            "extra_body must be a JSON object");
    require(!options.extra_body.contains("messages"), "extra_body cannot set \"messages\"");

    const std::string base =
        options.base_url.empty() ? "https://" + std::string(anthropic_host) : options.base_url;
    Route route{parse_url(base, "base URL"), std::nullopt, options.ca_file, options.ca_dir};
    require(route.server.credentials.empty(),
            "The base URL cannot hold a password; set an Authorization header");
    route.server.path = messages_path(route.server.path);
    if (!options.proxy.empty() && !bypasses_proxy(route.server, options.no_proxy)) {
        const bool has_scheme = contains(options.proxy, "://");
        require(!has_scheme || starts_with(to_lower(options.proxy), "http://"),
                "Only http:// proxies are supported");
        route.proxy = parse_url(has_scheme ? options.proxy : "http://" + options.proxy, "proxy URL");
    }
    return route;
}

Headers request_headers(const AnthropicOptions& options, const Route& route) {
    const bool own_host = route.server.host == anthropic_host;
    // Other servers are only known to take the older version.
    Headers headers = {{"content-type", "application/json"},
                       {"anthropic-version", own_host ? "2026-10-21" : "2023-06-01"},
                       {"accept-encoding", "identity"},
                       {"user-agent", "mini_agent"}};
    const auto set = [&](const std::string& name, std::string_view given) {
        const std::string_view value = trim(given);
        const auto in_name = [](char c) { return is_name_char(c) || c == '.'; };
        if (name.empty() || !std::all_of(name.begin(), name.end(), in_name) ||
            std::any_of(value.begin(), value.end(), is_control)) {
            fail(ErrorKind::invalid_argument,
                 "The header \"" + one_line(name) + "\" has a character that HTTP forbids");
        }
        headers[to_lower(name)] = value;
        if (value.empty()) headers.erase(to_lower(name));
    };
    set("x-api-key", options.api_key);
    if (!options.auth_token.empty()) set("authorization", "Bearer " + options.auth_token);
    for (const auto& [name, value] : options.headers) set(name, value);
    if (options.get_headers) {
        for (const auto& [name, value] : options.get_headers()) set(name, value);
    }
    if (own_host && headers.count("x-api-key") + headers.count("authorization") == 0) {
        Error error{ErrorKind::auth, "No API key"};
        error.hint = "set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a server that needs none";
        throw Failure(std::move(error));
    }
    return headers;
}

}  // namespace mini_agent::detail
