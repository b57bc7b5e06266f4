#pragma once

#include <string>
#include <string_view>

#include "core/failure.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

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

struct Url {
    bool tls = false;
    std::string credentials;  // "user:password", decoded
    std::string host;         // in lower case, without brackets
    int port = 0;
    std::string path;  // with the query

    // host:port, as HTTP writes it. The scheme's own port is left out unless `with_port`.
    std::string authority(bool with_port) const {
        const std::string name = contains(host, ":") ? concat("[", host, "]") : host;
        return with_port || port != default_port() ? concat(name, ":", port) : name;
    }

    int default_port() const { return tls ? 443 : 80; }

    // The scheme and the authority.
    std::string origin() const { return (tls ? "https://" : "http://") + authority(false); }
};

// Fails unless `text` is an http or https URL. The error calls it `what`.
inline Url parse_url(std::string_view text, const std::string& what) {
    text = trim(text);
    const auto refuse = [&, whole = text](const std::string& why) {
        // What precedes an @ may be a password.
        const std::string shown(whole.substr(whole.rfind('@') + 1));
        reject("Bad ", what, " \"", one_line(shown), "\": ", why);
    };
    Url url;
    const std::string lower = to_lower(text);
    url.tls = starts_with(lower, "https://");
    if (!url.tls && !starts_with(lower, "http://")) refuse("it must begin with http:// or https://");
    if (contains(text, " ") || any_of(text, is_control)) refuse("it has a space in it");
    text.remove_prefix(text.find("://") + 3);
    std::string_view authority = text.substr(0, text.find_first_of("/?#"));
    url.path = split(text.substr(authority.size()), "#").front();
    if (const std::size_t at = authority.rfind('@'); at != npos) {
        url.credentials = percent_decode(authority.substr(0, at));
        authority.remove_prefix(at + 1);
    }
    const bool bracketed = starts_with(authority, "[");
    const std::string_view host =
        authority.substr(0, bracketed ? authority.find(']') + 1 : authority.find(':'));
    if (host.size() < (bracketed ? 3U : 1U)) refuse("it names no host");
    url.host = to_lower(bracketed ? host.substr(1, host.size() - 2) : host);
    url.port = url.default_port();
    const std::string_view port = authority.substr(host.size());
    if (port.empty()) return url;
    const bool is_number = port[0] == ':' && parse_int(port.substr(1), url.port);
    if (!is_number || url.port < 1 || url.port > 65535) refuse("the port must be a number from 1 to 65535");
    return url;
}

}  // namespace mini_agent::detail
