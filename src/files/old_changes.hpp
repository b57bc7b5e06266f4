// The changes that 0.3.0 has saved in a session. It kept no journal, but with each result the bytes that the
// call had replaced, so the old versions are worked out backwards from the newest.
#pragma once

#include "core/base64.hpp"
#include "files/fingerprint.hpp"
#include "files/place.hpp"

namespace mini_agent::detail {

// `fact` is the `file` of a result.
inline Change old_change(const Json& fact) {
    Change change;
    change.base = {std::string(string_at(fact, "folder")), std::string(string_at(fact, "folder_id"))};
    change.name = with_slashes(std::string(string_at(fact, "path")));
    change.old_fact = fact;
    return change;
}

// Nothing unless that gives the version that `way_back` names.
static std::optional<std::string> go_back(const Json& way_back, std::string bytes) {
    const auto head = static_cast<std::size_t>(count_at(way_back, "head"));
    const auto tail = static_cast<std::size_t>(count_at(way_back, "tail"));
    if (head + tail > bytes.size()) return std::nullopt;
    bytes.replace(head, bytes.size() - head - tail, decode_base64(string_at(way_back, "bytes")));
    if (fingerprint_of(bytes) != string_at(way_back, "version")) return std::nullopt;
    return bytes;
}

// `bytes` is what the file held when it was next looked at, and becomes what it held before this change.
static void work_out_states(Change& change, std::optional<std::string>& bytes, Journal& journal) {
    const FileState unknown_file{FileState::Kind::file, "unknown"};  // the journal has no such version
    const Json& way_back = member(change.old_fact, "undo");
    const std::string found = bytes ? fingerprint_of(*bytes) : "";
    const bool is_as_left = bytes && found == string_at(change.old_fact, "version");
    const bool is_back_already = bytes && found == string_at(way_back, "version");

    change.after = is_as_left ? journal.keep(*bytes) : unknown_file;
    if (!is_back_already) bytes = is_as_left ? go_back(way_back, std::move(*bytes)) : std::nullopt;
    if (way_back.is_object()) {
        change.before = bytes ? journal.keep(*bytes) : unknown_file;
    } else if (way_back != "remove") {
        change.before = uncopied("unrecorded");
    }
}

// Gives the old ones among the changes of one file their states, and the journal those versions.
inline void work_out_old_changes(std::vector<Change>& changes, const UndoPlace& place, Journal& journal,
                                 const CancelToken& cancel) {
    if (all_of(changes, [](const Change& change) { return change.old_fact.is_null(); })) return;
    std::optional<std::string> bytes = "";
    if (!place.look(changes[0].name, Reach::workspace, cancel, &*bytes).is_file()) bytes.reset();
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
        fail_if_cancelled(cancel);
        if (change->is_kept) continue;
        if (change->old_fact.is_null()) {
            bytes = change->before.is_file() ? journal.load(change->before.content) : std::nullopt;
        } else {
            work_out_states(*change, bytes, journal);
        }
    }
}

}  // namespace mini_agent::detail
