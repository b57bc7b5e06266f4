// Finding the text that an edit replaces.
#pragma once

#include <string>
#include <string_view>

#include "os/cancel.hpp"

namespace mini_agent::detail {

struct Match {
    std::size_t count = 0;  // overlapping ones too
    std::size_t begin = 0;  // of the first
    std::size_t end = 0;
};

// Line endings match each other, unless all of those in `wanted` are CRLF. `wanted` is not empty.
Match find_match(std::string_view content, std::string_view wanted, const CancelToken& cancel);

// `text` with the line ending that `content` has at the match.
std::string with_line_ending(std::string_view text, std::string_view content, const Match& match);

}  // namespace mini_agent::detail
