// Versions of a file, as the log keeps them. docs/sessions.md has the fields.
#pragma once

#include <cstring>

#include "core/base64.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "files/fingerprint.hpp"
#include "files/names.hpp"

namespace mini_agent::detail {

// How many bytes the two share at their starts, and of the rest at their ends.
inline std::pair<std::size_t, std::size_t> shared_ends(std::string_view a, std::string_view b) {
    const auto [left, right] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
    const auto tail =
        std::mismatch(a.rbegin(), std::reverse_iterator(left), b.rbegin(), std::reverse_iterator(right));
    return {left - a.begin(), tail.first - a.rbegin()};
}

// What turns `after` into `before` again; null if that takes over 8 MiB.
inline Json way_back(std::string_view before, std::string_view after) {
    const auto [head, tail] = shared_ends(before, after);
    const std::string_view lost = before.substr(head, before.size() - head - tail);
    if (lost.size() > std::size_t{8} << 20) return nullptr;
    return make_object("version", fingerprint_of(before), "head", head, "bytes", encode_base64(lost), "tail",
                       tail);
}

// Nothing unless that gives the version that `way` names.
inline std::optional<std::string> go_back(const Json& way, std::string bytes) {
    const auto head = static_cast<std::size_t>(count_at(way, "head")),
               tail = static_cast<std::size_t>(count_at(way, "tail"));
    if (head + tail > bytes.size()) return std::nullopt;
    bytes.replace(head, bytes.size() - head - tail, decode_base64(string_at(way, "bytes")));
    if (fingerprint_of(bytes) != string_at(way, "version")) return std::nullopt;
    return bytes;
}

}  // namespace mini_agent::detail
