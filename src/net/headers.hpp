// What the head of a request or a response means.
#pragma once

#include "net/transport.hpp"

namespace mini_agent::detail {

// The header's value, or "". `name` and the names in `headers` are in lower case.
std::string header_value(const Headers& headers, const std::string& name);

// The seconds that a response asks us to wait before the next request, if that is more than 0.
std::optional<double> requested_delay(const Headers& headers);

// Fails on a header that HTTP cannot carry.
void check_headers(const Headers& headers);

// Whether a request that got this status may work when it is sent again.
inline bool is_transient_status(int status) {
    return status == 408 || status == 409 || status == 429 || status >= 500;
}

inline constexpr const char* proxy_password_hint = "give the proxy's user and password in its URL";

}  // namespace mini_agent::detail
