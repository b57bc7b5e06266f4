// The entries of a session, and the context at its leaf. No I/O and no recursion.
#pragma once

#include <deque>
#include <unordered_map>

#include "session/session.hpp"

namespace mini_agent::detail {

// The message that stands for summarised ones, and the way back.
Message summary_message(std::string_view summary);
std::optional<std::string> summary_in(const Message& message);

// The meta entries that change the context. Each is undone by a branch to an entry before it.
Json compaction_meta(const std::string& summary, const Message* first_kept);
Json rewind_meta(const Message* first_dropped);  // null drops all
Json drop_thinking_meta();
// This one holds on every branch.
Json project_context_meta(const std::string& text);

class Tree {
public:
    // An entry's position counts from 1, and 0 stands for the root above all. A parent always comes before
    // its children, so there can be no cycle.
    using Position = std::size_t;

    // Adds the entry below `parent`. It does not move the leaf.
    Position add(SessionEntry entry, Position parent);
    // Takes time in proportion to the depth, unless the new leaf is a child of the old one.
    void move_leaf(Position position);

    // The newest entry with this id, or 0.
    Position find(const std::string& id) const;
    Position leaf() const { return leaf_; }
    Position parent(Position position) const { return parents_[position - 1]; }
    const std::deque<SessionEntry>& entries() const { return entries_; }
    const std::vector<Message>& context() const { return context_; }
    const std::optional<std::string>& project_context() const { return project_context_; }

private:
    void apply(Position position);
    void apply_meta(const SessionEntry& entry);
    std::optional<std::size_t> message_at(const Json& id) const;
    void outdate_all();

    std::deque<SessionEntry> entries_;
    std::vector<Position> parents_;
    std::unordered_map<std::string, Position> positions_;
    Position leaf_ = 0;
    std::optional<std::string> project_context_;

    std::vector<Message> context_;
    std::vector<Position> origins_;  // of each message's last entry; 0 for a summary
    std::size_t outdated_ = 0;       // this many messages are outdated already
};

}  // namespace mini_agent::detail
