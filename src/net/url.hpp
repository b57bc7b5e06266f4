#pragma once

#include <string>
#include <string_view>

namespace mini_agent::detail {

struct Url {
    bool tls = false;
    std::string credentials;  // "user:password", decoded
    std::string host;         // in lower case, without brackets
    int port = 0;
    std::string path;  // with the query

    // host:port, as HTTP writes it. The scheme's own port is left out unless `with_port`.
    std::string authority(bool with_port) const;
    // The scheme and the authority.
    std::string origin() const { return (tls ? "https://" : "http://") + authority(false); }
};

// Fails unless `text` is an http or https URL. The error calls it `what`.
Url parse_url(std::string_view text, const std::string& what);

}  // namespace mini_agent::detail
