// Dates and times of day.
#pragma once

#include <optional>
#include <string>

namespace mini_agent::detail {

// The present time, in a format of strftime().
std::string format_utc_time(const char* format);
std::string format_local_time(const char* format);

// The seconds since the epoch that all of `text` names, in a format of std::get_time() and in UTC.
std::optional<double> parse_utc_time(const std::string& text, const std::string& format);

}  // namespace mini_agent::detail
