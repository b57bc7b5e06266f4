// Showing the change that an edit makes.
#pragma once

#include "tools/builtin/match.hpp"

namespace mini_agent::detail {

// The changed lines with a little context, bounded in size.
std::string short_diff(std::string_view content, const Match& match, std::string_view replacement);

}  // namespace mini_agent::detail
