// The entries that turn one context into another, for replace_messages().
#pragma once

#include <set>

#include "core/access.hpp"
#include "session/entries.hpp"

namespace mini_agent::detail {

static bool is_same_block(const Block& a, const Block& b) {
    if (Access::identity(a) == Access::identity(b)) return true;
    const auto* first = a.get_if<ToolResultBlock>();
    const auto* second = b.get_if<ToolResultBlock>();
    if (first && second && first->details != second->details) return false;
    return block_to_json(a) == block_to_json(b);
}

static bool has_same_content(const Message& a, const Message& b) {
    if (a.role != b.role) return false;
    return std::equal(a.content.begin(), a.content.end(), b.content.begin(), b.content.end(), is_same_block);
}

// The length of the start of `wanted` that ends with the last message which is in `old` too.
static std::size_t length_of_old_part(const Messages& old, const Messages& wanted) {
    std::set<std::string> old_ids;
    for (const Message& message : old) old_ids.insert(message.id);
    std::size_t length = wanted.size();
    while (length > 0 && old_ids.count(wanted[length - 1].id) == 0) --length;
    return length;
}

// A rewind to the first message that differs, and then the messages from there on.
inline std::vector<SessionEntry> entries_to_replace(const Messages& old, Messages wanted) {
    std::size_t same = 0;
    while (same < std::min(old.size(), wanted.size()) && has_same_content(old[same], wanted[same])) ++same;

    std::vector<SessionEntry> entries;
    const bool drops_messages = same < old.size();
    if (drops_messages) {
        RewindEntry rewind;
        if (same > 0) rewind.first_dropped_id = old[same].id;
        entries.push_back(meta_entry(std::move(rewind)));
    }
    // A new message before an old one is a part of the rewritten history, and no prompt that undo could take.
    // So it counts as a copy too.
    const std::size_t copies = length_of_old_part(old, wanted);
    for (std::size_t i = same; i < wanted.size(); ++i) {
        if (drops_messages) outdate(wanted[i]);
        if (i < copies) {
            add_copy_of(std::move(wanted[i]), entries);
            continue;
        }
        for (SessionEntry& entry : entries_for(std::move(wanted[i]))) entries.push_back(std::move(entry));
    }
    return entries;
}

}  // namespace mini_agent::detail
