// What the head of a request or a response means.
#pragma once

#include <sstream>

#include "core/event.hpp"
#include "core/failure.hpp"
#include "core/text.hpp"
#include "net/transport.hpp"
#include "os/clock.hpp"

namespace mini_agent::detail {

// Whether a request that got this status may work when it is sent again.
inline bool is_transient_status(int status) {
    return status == 408 || status == 409 || status == 429 || status >= 500;
}

inline constexpr const char* proxy_password_hint = "give the proxy's user and password in its URL";

// The header's value, or "". `name` and the names in `headers` are in lower case.
inline std::string header_value(const Headers& headers, const std::string& name) {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

// Whether all of `text` reads as a number, whatever the host's locale.
static bool scan(const std::string& text, double& number) {
    std::istringstream in(text);
    in.imbue(std::locale::classic());
    return in >> number && (in >> std::ws).eof();
}

// The seconds that a response asks us to wait before the next request, if that is more than 0.
inline std::optional<double> requested_delay(const Headers& headers) {
    double number = 0;
    if (scan(header_value(headers, "retry-after-ms"), number) && number > 0) return number / 1000;
    const std::string value = header_value(headers, "retry-after");
    if (scan(value, number) && number > 0) return number;
    // The three forms of an HTTP date, after the name of the day.
    const std::string date = one_line(value.substr(std::min(value.find(' '), value.size())));
    for (const char* form : {"%d %b %Y %H:%M:%S GMT", "%d-%b-%y %H:%M:%S GMT", "%b %d %H:%M:%S %Y"}) {
        const double seconds = parse_utc_time(date, form).value_or(0) - seconds_since_epoch();
        if (seconds > 0) return seconds;
    }
    return std::nullopt;
}

// Fails on a header that HTTP cannot carry.
inline void check_headers(const Headers& headers) {
    const auto in_name = [](char c) { return is_name_char(c) || c == '.'; };
    for (const auto& [name, value] : headers) {
        if (name.empty() || !all_of(name, in_name) || any_of(value, is_control)) {
            reject("The header \"", one_line(name), "\" has a character that HTTP forbids");
        }
    }
}

}  // namespace mini_agent::detail
