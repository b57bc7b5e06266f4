// The entries of a session, and the context at its leaf. No I/O and no recursion.
#pragma once

#include <deque>
#include <unordered_map>

#include "session/facts.hpp"

namespace mini_agent::detail {

class Tree {
public:
    // An entry's position counts from 1, and 0 stands for the root above all. A parent always comes before
    // its children, so there can be no cycle.
    using Position = std::size_t;

    // Adds the entry below `parent`. It does not move the leaf.
    Position add(SessionEntry entry, Position parent) {
        entry.parent_id = parent == 0 ? std::nullopt : std::optional(entries_[parent - 1].id);
        if (holds_message(entry)) {
            entry.message.id = entry.id;
            entry.message.timestamp = entry.timestamp;
        }
        if (meta_type(entry) == "project_context" && !project_context_)
            project_context_ = string_at(entry.data, "text");
        positions_[entry.id] = entries_.size() + 1;
        entries_.push_back(std::move(entry));
        parents_.push_back(parent);
        return entries_.size();
    }

    // Takes time in proportion to the depth, unless the new leaf is a child of the old one.
    void move_leaf(Position position) {
        std::vector<Position> path;
        Position ancestor = position;
        for (; ancestor != leaf_ && ancestor != 0; ancestor = parent(ancestor)) path.push_back(ancestor);
        if (ancestor != leaf_) {
            context_.clear();
            origins_.clear();
            outdated_ = 0;
            facts_ = {};
        }
        std::for_each(path.rbegin(), path.rend(), [&](Position step) { apply(step); });
        leaf_ = position;
    }

    // The newest entry with this id, or 0.
    Position find(const std::string& id) const {
        const auto found = positions_.find(id);
        return found == positions_.end() ? 0 : found->second;
    }

    // The same, but it fails on an unknown id, and "" is the root.
    Position require(const std::string& id) const {
        if (!id.empty() && find(id) == 0)
            fail(ErrorKind::invalid_argument, "The session has no entry with the id \"" + id + "\"");
        return id.empty() ? 0 : find(id);
    }

    const SessionEntry& at(Position position) const { return entries_[position - 1]; }
    Position leaf() const { return leaf_; }
    Position parent(Position position) const { return parents_[position - 1]; }
    const std::deque<SessionEntry>& entries() const { return entries_; }
    const std::vector<Message>& context() const { return context_; }
    const Facts& facts() const { return facts_; }
    const std::optional<std::string>& project_context() const { return project_context_; }

private:
    void apply(Position position) {
        const SessionEntry& entry = entries_[position - 1];
        if (entry.type == "meta") apply_meta(entry);
        if (!holds_message(entry)) return;
        facts_.take(entry);
        const bool after_result =
            !origins_.empty() && origins_.back() != 0 && entries_[origins_.back() - 1].type == entry.type;
        if (entry.type == "tool_result" && after_result) {
            context_.back().content.push_back(entry.message.content.front());
            context_.back().id = entry.id;
            origins_.back() = position;
        } else {
            context_.push_back(entry.message);
            origins_.push_back(position);
        }
    }

    // Where an entry names one that damage has taken, no message is dropped.
    void apply_meta(const SessionEntry& entry) {
        const std::string_view type = string_at(entry.data, "type");
        if (type == "drop_thinking") {
            for (Message& message : context_) drop_thinking(message);
        }
        if (type == "rewind") {
            const Json& id = member(entry.data, "first_dropped_id");
            const std::size_t kept = id.is_null() ? 0 : message_at(id).value_or(context_.size());
            context_.resize(kept);
            origins_.resize(kept);
            outdated_ = std::min(outdated_, kept);
            if (kept == 0) facts_.words.clear(), facts_.tokens_after = 0;
        }
        if (type == "compaction" && !string_at(entry.data, "summary").empty()) {
            const Json& id = member(entry.data, "first_kept_id");
            const std::size_t old_summaries = !origins_.empty() && origins_.front() == 0 ? 1 : 0;
            const auto cut = static_cast<std::ptrdiff_t>(
                id.is_null() ? context_.size() : message_at(id).value_or(old_summaries));
            outdate_all();
            if (cut == 0) {
                context_.emplace(context_.begin());
                origins_.emplace(origins_.begin());
            } else {
                context_.erase(context_.begin() + 1, context_.begin() + cut);
                origins_.erase(origins_.begin() + 1, origins_.begin() + cut);
            }
            context_.front() = summary_message(entry);
            facts_.take(entry);
            origins_.front() = 0;
            outdated_ = context_.size();
        }
    }

    // The index of the message that holds this entry, or of the next one. Nothing if the entry is lost.
    std::optional<std::size_t> message_at(const Json& id) const {
        const Position position = id.is_string() ? find(id.get<std::string>()) : 0;
        if (position == 0) return std::nullopt;
        return static_cast<std::size_t>(std::lower_bound(origins_.begin(), origins_.end(), position) -
                                        origins_.begin());
    }

    void outdate_all() {
        for (; outdated_ < context_.size(); ++outdated_) outdate(context_[outdated_]);
    }

    std::deque<SessionEntry> entries_;
    std::vector<Position> parents_;
    std::unordered_map<std::string, Position> positions_;
    Position leaf_ = 0;
    std::optional<std::string> project_context_;

    Facts facts_;
    std::vector<Message> context_;
    std::vector<Position> origins_;  // of each message's last entry; 0 for a summary
    std::size_t outdated_ = 0;       // this many messages are outdated already
};

}  // namespace mini_agent::detail
