// Nearly all events of a stream are deltas that differ from the one before in their last string alone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/config.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

struct Delta {
    std::uint64_t index = 0;
    std::string_view field;  // "text", "partial_json", "thinking" or "signature"; "" for any other delta
    std::string piece;
};

class DeltaReader {
public:
    // Reads a content_block_delta from its tree, and remembers how its `data` begins.
    const Delta& read(std::uint64_t index, const Json& event, std::string_view data) {
        const Json& delta = member(event, "delta");
        const std::string_view type = string_at(delta, "type");
        const char* field = "";
        if (type == "text_delta") field = "text";
        if (type == "input_json_delta") field = "partial_json";
        if (type == "thinking_delta") field = "thinking";
        if (type == "signature_delta") field = "signature";
        delta_ = {index, field, std::string(string_at(delta, field))};

        // read_alike() takes all between this start and the two closing braces for the piece. That is right
        // only if the event ends with its delta, and the delta with its piece.
        const std::string key = '"' + std::string(field) + "\":";
        const std::size_t at = data.rfind(key);
        const bool piece_is_last =
            !delta_.field.empty() && &event.back() == &delta && &delta.back() == &member(delta, field);
        start_ = piece_is_last && at != npos ? data.substr(0, at + key.size()) : "";
        return delta_;
    }

    // Reads an event that begins as the last did, by parsing only its piece. Null for any other.
    MINI_AGENT_DETAIL_HOT const Delta* read_alike(std::string_view data) {
        if (start_.empty() || !starts_with(data, start_)) return nullptr;
        data.remove_prefix(start_.size());
        for (int braces = 0; braces < 2; ++braces) {
            data = trim(data);
            if (!ends_with(data, "}")) return nullptr;
            data.remove_suffix(1);
        }
        return parse_json_string(data, delta_.piece) ? &delta_ : nullptr;
    }

private:
    Delta delta_;
    std::string start_;  // up to the colon before the piece
};

}  // namespace mini_agent::detail
