// Nearly all events of a stream are deltas that differ from the one before in their last string alone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/config.hpp"

namespace mini_agent::detail {

struct Delta {
    std::uint64_t index = 0;
    std::string_view field;  // "text", "partial_json", "thinking" or "signature"; "" for any other delta
    std::string piece;
};

class DeltaReader {
public:
    // Reads a content_block_delta from its tree, and remembers how its `data` begins.
    const Delta& read(std::uint64_t index, const Json& event, std::string_view data);
    // Reads an event that begins as the last did, by parsing only its piece. Null for any other.
    const Delta* read_alike(std::string_view data);

private:
    Delta delta_;
    std::string start_;  // up to the colon before the piece
};

}  // namespace mini_agent::detail
