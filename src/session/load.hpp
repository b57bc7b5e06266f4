// Reads a session, damaged or not: lines in, a tree out.
#pragma once

#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "session/format.hpp"
#include "session/store.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

struct LoadedSession {
    Tree tree;
    std::vector<std::string> warnings;
};

class SessionLoader {
public:
    // `name` is the store's, for messages.
    explicit SessionLoader(std::string name) : name_(std::move(name)) {}

    void take_line(std::string_view line) {
        ++line_number_;
        if (starts_with(line, utf8_bom)) line.remove_prefix(utf8_bom.size());
        if (trim(line).empty()) return;
        has_other_text_ = true;
        Tree& tree = loaded_.tree;
        const Tree::Position previous = tree.entries().size();
        std::optional<DecodedEntry> decoded = decode_entry(line);
        if (!decoded) {
            before_damage_ = previous;
            return warn("is damaged and is passed over");
        }
        if (decoded->has_unreadable_part)
            warn("has a block that cannot be read, which the model will not see");
        SessionEntry& entry = decoded->entry;
        has_known_entry_ |= holds_message(entry) || (entry.type == "custom" && decoded->names_parent) ||
                            (entry.type == "meta" && !string_at(entry.data, "type").empty());

        Tree::Position parent = decoded->names_parent ? 0 : previous;
        if (entry.parent_id) parent = tree.find(*entry.parent_id);
        if (entry.parent_id && parent == 0) {
            const auto [stand_in, is_new] =
                stand_ins_.emplace(*entry.parent_id, before_damage_.value_or(previous));
            if (is_new && !before_damage_)
                warn("names a parent that does not come before it, and is joined to the entry before");
            if (is_new) before_damage_.reset();
            parent = stand_in->second;
        }
        // If the chain goes on across the damage, that was no entry of it.
        if (entry.parent_id && before_damage_ == parent) before_damage_.reset();
        tree.add(std::move(entry), parent);
    }

    // Fails if the lines are no session.
    LoadedSession finish() {
        if (has_other_text_ && !has_known_entry_)
            fail(ErrorKind::file, name_ + " is not a session file: no line of it is an entry in UTF-8");
        loaded_.tree.move_leaf(loaded_.tree.entries().size());
        return std::move(loaded_);
    }

private:
    void warn(const char* what) {
        constexpr std::size_t limit = 100;
        if (loaded_.warnings.size() > limit) return;
        loaded_.warnings.push_back(
            name_ + ": line " + std::to_string(line_number_) + " " + what +
            (loaded_.warnings.size() == limit ? "; further damage is not listed" : ""));
    }

    std::string name_;
    LoadedSession loaded_;
    std::uint64_t line_number_ = 0;
    bool has_known_entry_ = false;
    bool has_other_text_ = false;
    std::optional<Tree::Position> before_damage_;                // the entry before the newest damaged line
    std::unordered_map<std::string, Tree::Position> stand_ins_;  // for the ids of lost entries
};

inline LoadedSession load_session(SessionStore& store, std::string name) {
    SessionLoader loader(std::move(name));
    value_or_fail(store.load([&](std::string_view line) { loader.take_line(line); }));
    return loader.finish();
}

}  // namespace mini_agent::detail
