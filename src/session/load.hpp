// Reads a session, damaged or not: lines in, a tree out.
#pragma once

#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "session/format.hpp"
#include "session/store.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

// Fails if the lines are no session. `name` is the store's, for messages.
inline Tree load_session(SessionStore& store, const std::string& name, Strings& warnings) {
    Tree tree;
    if (store.can_seek())
        tree.fetch = [&store](std::uint64_t line) { return value_or_fail(store.line(line)); };
    std::uint64_t line_number = 0;
    bool has_known_entry = false, has_other_text = false;
    std::optional<Tree::Position> before_damage;                // the entry before the newest damaged line
    std::unordered_map<std::string, Tree::Position> stand_ins;  // for the ids of lost entries
    const auto warn = [&](const char* what) {
        constexpr std::size_t limit = 100;
        if (warnings.size() > limit) return;
        warnings.push_back(concat(name, ": line ", line_number, " ", what,
                                  warnings.size() == limit ? "; further damage is not listed" : ""));
    };
    value_or_fail(store.load([&](std::string_view line) {
        tree.lines = line_number++;
        if (is_blank(line)) return;
        has_other_text = true;
        const Tree::Position previous = tree.size();
        std::optional<DecodedEntry> decoded = decode_entry(line);
        if (!decoded) {
            before_damage = previous;
            return warn("is damaged and is passed over");
        }
        if (decoded->has_unreadable_part)
            warn("has a block that cannot be read, which the model will not see");
        SessionEntry& entry = decoded->entry;
        has_known_entry |= holds_message(entry) || (entry.type == "custom" && decoded->names_parent) ||
                           !meta_type(entry).empty();

        Tree::Position parent = decoded->names_parent ? 0 : previous;
        if (entry.parent_id) parent = tree.find(*entry.parent_id);
        if (entry.parent_id && parent == 0) {
            const auto [stand_in, is_new] =
                stand_ins.emplace(*entry.parent_id, before_damage.value_or(previous));
            if (is_new && !before_damage)
                warn("names a parent that does not come before it, and is joined to the entry before");
            if (is_new) before_damage.reset();
            parent = stand_in->second;
        }
        // If the chain goes on across the damage, that was no entry of it.
        if (entry.parent_id && before_damage == parent) before_damage.reset();
        tree.add(std::move(entry), parent, line.size());
    }));
    if (has_other_text && !has_known_entry)
        fail(ErrorKind::file, name, " is not a session file: no line of it is an entry in UTF-8");
    tree.lines = line_number;
    tree.move_leaf(tree.size());
    return tree;
}

}  // namespace mini_agent::detail
