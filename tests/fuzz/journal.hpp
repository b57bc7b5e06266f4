// The journal's readers: any record or listing is refused, or gives states that name no file outside the
// journal and that can be written down again.
#pragma once

#include "require.hpp"

inline void require_sound(const ma::detail::FileState& state) {
    using namespace ma::detail;
    require(!state.is_file() || all_of(state.content, is_name_char));
    const std::string field = state_to_field(state);
    require(field.find_first_of("\t\n") == npos);
    const std::optional<FileState> again = state_from_field(field);
    require(again && state_to_field(*again) == field);
}

inline void fuzz_journal(std::string_view input) {
    using namespace ma::detail;
    if (const auto changes = RecordReader::parse(input)) {
        for (const Change& change : *changes) {
            require_sound(change.before);
            require_sound(change.after);
            require(all_of(change.unseen_since, is_name_char));
        }
    }
    if (const auto listing = parse_listing(input)) {
        for (const auto& [name, entry] : *listing) {
            require_sound(entry.state);
            require(unescape_field(escape_field(name)) == name);
            state_in(*listing, name + "/below");
        }
        require(differences(*listing, *listing).empty());
    }
}
