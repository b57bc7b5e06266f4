// Versions of a file, as the log keeps them. docs/sessions.md has the fields.
#pragma once

#include <cstring>

#include "core/base64.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "os/file.hpp"

namespace mini_agent::detail {

// A hash that tells a change by accident, and is the same in every build.
class Version {
public:
    // All pieces but the last must be a multiple of 8 bytes.
    Version& add(std::string_view bytes) {
        size_ += bytes.size();
        for (std::size_t at = 0; at < bytes.size(); at += 8) {
            std::uint64_t word = 0;
            at + 8 <= bytes.size() ? std::memcpy(&word, &bytes[at], 8)
                                   : std::memcpy(&word, &bytes[at], bytes.size() - at);
            hash_ = (hash_ ^ word) * 0x9E3779B97F4A7C15;
            hash_ ^= hash_ >> 29;
        }
        return *this;
    }
    std::string text() const { return concat(size_, "-", hash_); }

private:
    std::uint64_t size_ = 0, hash_ = 1;
};

// A path inside the folder is relative to that, so that it holds if the folder is moved.
inline std::string name_in_log(const std::string& path, const std::string& folder) {
    const std::size_t size = folder.size() + (ends_with(folder, "/") ? 0 : 1);
    const char separators[] = {'/', fs::path::preferred_separator, '\0'};
    const bool is_inside =
        path.size() > size && starts_with(path, folder) && contains(separators, path.substr(size - 1, 1));
    return mend_utf8(path.substr(is_inside ? size : 0));
}

// It stays the same when the folder is renamed. "" if this machine has no such folder.
inline std::string folder_id(const std::string& folder) {
    const std::optional<FileId> id = file_id(to_path(folder));
    return id ? concat(id->first, "-", id->second) : "";
}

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
    return make_object("version", Version().add(before).text(), "head", head, "bytes", encode_base64(lost),
                       "tail", tail);
}

// Nothing unless that gives the version that `way` names.
inline std::optional<std::string> go_back(const Json& way, std::string bytes) {
    const auto head = static_cast<std::size_t>(count_at(way, "head")),
               tail = static_cast<std::size_t>(count_at(way, "tail"));
    if (head + tail > bytes.size()) return std::nullopt;
    bytes.replace(head, bytes.size() - head - tail, decode_base64(string_at(way, "bytes")));
    if (Version().add(bytes).text() != string_at(way, "version")) return std::nullopt;
    return bytes;
}

}  // namespace mini_agent::detail
