// Reads a session, damaged or not: lines in, a tree out. docs/sessions.md lists the kinds of damage.
#pragma once

#include "session/store.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

struct LoadedSession {
    Tree tree;  // it reads old entries from the store, which has to outlive that
    std::uint64_t lines = 0;
    Strings warnings;
};

class SessionLoader {
public:
    // `name` is the store's, for messages. Fails if the lines are no session.
    static LoadedSession load(SessionStore& store, const std::string& name) {
        SessionLoader loader(name);
        Tree& tree = loader.loaded_.tree;
        if (store.can_seek())
            tree.read_lines_with(
                [&store](std::uint64_t number) { return value_or_fail(store.line(number)); });
        value_or_fail(store.load([&](std::string_view line) { loader.take_line(line); }));
        if (loader.has_text_ && !loader.has_known_entry_)
            fail(ErrorKind::file, name, " is not a session file: no line of it is an entry in UTF-8");
        tree.move_leaf(tree.route_to(tree.size()));
        return std::move(loader.loaded_);
    }

private:
    explicit SessionLoader(const std::string& name) : name_(name) {}

    void take_line(std::string_view line) {
        const std::uint64_t number = loaded_.lines++;
        if (is_blank(line)) return;
        has_text_ = true;
        std::optional<DecodedEntry> decoded = decode_entry(line);
        if (!decoded) {
            before_damage_ = loaded_.tree.size();
            return warn("is damaged and is passed over");
        }
        if (decoded->has_unreadable_part)
            warn("has a block that cannot be read, which the model will not see");
        if (is_known(*decoded)) has_known_entry_ = true;
        const Position parent = parent_of(*decoded);
        loaded_.tree.add(std::move(decoded->entry), parent, {number, line.size()});
    }

    // Other programs' JSONL files have an id and a type in each line too.
    static bool is_known(const DecodedEntry& decoded) {
        if (is_custom_entry(decoded.entry)) return decoded.names_parent;
        return holds_message(decoded.entry) || !meta_type(decoded.entry).empty();
    }

    Position parent_of(const DecodedEntry& decoded) {
        if (!decoded.names_parent) return loaded_.tree.size();
        if (!decoded.entry.parent_id) return 0;
        Position parent = loaded_.tree.find(*decoded.entry.parent_id);
        if (parent == 0) parent = stand_in_for(*decoded.entry.parent_id);
        // If the chain goes on across the damaged line, that was no entry of it.
        if (before_damage_ == parent) before_damage_.reset();
        return parent;
    }

    // The children of a missing entry join the one before the damaged line, or else the newest.
    Position stand_in_for(const std::string& missing_id) {
        if (const auto known = stand_ins_.find(missing_id); known != stand_ins_.end()) return known->second;
        if (!before_damage_)
            warn("names a parent that does not come before it, and is joined to the entry before");
        const Position stand_in = before_damage_.value_or(loaded_.tree.size());
        before_damage_.reset();
        stand_ins_[missing_id] = stand_in;
        return stand_in;
    }

    void warn(const char* what) {
        constexpr std::size_t limit = 100;
        Strings& warnings = loaded_.warnings;
        if (warnings.size() > limit) return;
        const char* ending = warnings.size() == limit ? "; further damage is not listed" : "";
        warnings.push_back(concat(name_, ": line ", loaded_.lines, " ", what, ending));
    }

    const std::string& name_;
    LoadedSession loaded_;
    bool has_text_ = false;
    bool has_known_entry_ = false;
    std::optional<Position> before_damage_;  // the entry before the newest damaged line
    PositionsById stand_ins_;
};

}  // namespace mini_agent::detail
