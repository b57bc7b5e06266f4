// Telling a file that a call has made from one that it has moved in from where no scan looks: from outside
// the working folder, or from a folder that git ignores. An undo cannot move that one back, so it must not
// remove it.
#pragma once

#include <set>

#include "files/listing.hpp"

namespace mini_agent::detail {

// The new names among `found` whose files were born before `run_began`, and have no copy under an old name.
// So they include a large file or an ignored folder that was only renamed inside the working folder.
inline std::set<std::string> files_moved_in(const std::vector<Difference>& found, const Listing& before,
                                            const fs::path& folder, std::int64_t run_began) {
    std::map<std::string, std::string> names_by_id;
    for (const Difference& difference : found) {
        const bool may_hold_data = difference.after.is_file() || difference.after.is_uncopied();
        if (!difference.before.is_absent() || !may_hold_data) continue;
        const fs::path path = folder / to_path(difference.name);
        const std::optional<std::int64_t> born = birth_time(path);
        if (!born || *born >= run_began) continue;
        const auto status = guarded([&] { return entry_status(path); });
        const bool is_its_only_name = status && *status && !(*status)->has_hard_links;
        if (is_its_only_name) names_by_id[id_text((*status)->id)] = difference.name;
    }
    if (names_by_id.empty()) return {};

    // A listing has ids only for the files that it has copied.
    for (const auto& [name, entry] : before) names_by_id.erase(id_text(entry.id));
    std::set<std::string> names;
    for (const auto& [id, name] : names_by_id) names.insert(name);
    return names;
}

}  // namespace mini_agent::detail
