// All that a scan has found in a working folder.
#pragma once

#include <map>

#include "files/journal.hpp"

namespace mini_agent::detail {

// The mark of a folder that a scan does not enter: a .git, one that git ignores, or the journal.
inline constexpr const char* left_out_mark = "left-out";
// That of a file or a folder that this user may not read.
inline constexpr const char* unreadable_mark = "unreadable";

struct ListedEntry {
    FileState state;
    // While a file has this stamp, it has not changed and need not be read. It is empty for a file that is
    // too recent to tell. A folder that is left out has one too, by which it is known after a move.
    std::string stamp{};
    // These two are not saved.
    std::uint64_t size = 0;
    FileId id{};  // set only for a file that is copied

    bool is_left_out() const { return state.is_uncopied() && state.content == left_out_mark; }
    bool is_unreadable() const { return state.is_uncopied() && state.content == unreadable_mark; }
};

// By name, so a folder comes before what is in it.
using Listing = std::map<std::string, ListedEntry>;

inline const ListedEntry* find_entry(const Listing& listing, const std::string& name) {
    const auto found = listing.find(name);
    return found == listing.end() ? nullptr : &found->second;
}

// Nothing if the scan has not looked there.
inline std::optional<FileState> state_in(const Listing& listing, const std::string& name) {
    if (const ListedEntry* entry = find_entry(listing, name)) return entry->state;
    if (is_absolute_name(name)) return std::nullopt;
    for (std::string above = parent_name(name); !above.empty(); above = parent_name(above)) {
        const ListedEntry* entry = find_entry(listing, above);
        const bool was_not_entered = entry && (entry->is_left_out() || entry->is_unreadable());
        if (was_not_entered) return std::nullopt;
    }
    return FileState();
}

struct Difference {
    std::string name;
    FileState before;
    FileState after;
};

// Goes through both listings side by side.
inline std::vector<Difference> differences(const Listing& before, const Listing& after) {
    std::vector<Difference> found;
    auto old = before.begin();
    auto now = after.begin();
    while (old != before.end() || now != after.end()) {
        const bool is_gone = now == after.end() || (old != before.end() && old->first < now->first);
        if (is_gone) {
            if (state_in(after, old->first)) found.push_back({old->first, old->second.state, {}});
            ++old;
        } else if (old == before.end() || old->first != now->first) {
            if (state_in(before, now->first)) found.push_back({now->first, {}, now->second.state});
            ++now;
        } else {
            if (!is_same(old->second.state, now->second.state))
                found.push_back({now->first, old->second.state, now->second.state});
            ++old;
            ++now;
        }
    }
    return found;
}

static constexpr std::string_view listing_header = "mini_agent listing 1\n";
static constexpr std::string_view listing_end = "end\n";

// Writes a new file, syncs it, and returns its size.
inline std::size_t save_listing(const Listing& listing, const fs::path& path) {
    constexpr std::size_t usual_line = 120;
    std::string text(listing_header);
    text.reserve(listing.size() * usual_line);
    for (const auto& [name, entry] : listing) {
        text.append(state_to_field(entry.state)).push_back('\t');
        text.append(entry.stamp).push_back('\t');
        text.append(escape_field(name)).push_back('\n');
    }
    text += listing_end;
    File file(path, File::Mode::create_private);
    try {
        file.write_at(0, text);
        file.sync();
    } catch (const Failure&) {
        remove_quietly(path);
        throw;
    }
    sync_directory(path.parent_path());
    return text.size();
}

// Nothing unless the text is whole.
inline std::optional<Listing> parse_listing(std::string_view text) {
    if (!starts_with(text, listing_header)) return std::nullopt;
    Listing listing;
    std::string_view rest = text.substr(listing_header.size());
    while (rest != listing_end) {
        const std::size_t end = rest.find('\n');
        const std::vector<std::string_view> fields = split(rest.substr(0, end), "\t");
        std::optional<FileState> state = state_from_field(fields[0]);
        if (end == npos || fields.size() != 3 || !state) return std::nullopt;
        listing.emplace_hint(listing.end(), unescape_field(fields[2]),
                             ListedEntry{std::move(*state), std::string(fields[1])});
        rest.remove_prefix(end + 1);
    }
    return listing;
}

// Nothing unless the file is there, and whole.
inline std::optional<Listing> load_listing(const fs::path& path) {
    return parse_listing(read_if_there(path).value_or(""));
}

}  // namespace mini_agent::detail
