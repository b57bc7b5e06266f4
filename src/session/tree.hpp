// The entries of a session, and the context at its leaf. No recursion.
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

    using Entry = std::shared_ptr<const SessionEntry>;

    // Adds the entry below `parent`. It does not move the leaf. It is the store's next line, of `bytes`
    // bytes.
    Position add(SessionEntry entry, Position parent, std::size_t bytes) {
        if (meta_type(entry) == "project_context" && !project_context_)
            project_context_ = string_at(entry.data, "text");
        const bool compacts = meta_type(entry) == "compaction" && !string_at(entry.data, "summary").empty();
        const Json& kept = member(entry.data, "first_kept_id");
        const Position start = !compacts        ? 0
                               : kept.is_null() ? size() + 1
                                                : find(std::string(string_at(entry.data, "first_kept_id")));
        nodes_.push_back({entry.id, parent, start, lines++, bytes, finished(std::move(entry), parent)});
        positions_[nodes_.back().id] = size();
        // The newest entries stay, as they are likely to be the context.
        for (held_ += bytes; fetch && held_ > (compacts ? 8U : 32U) << 20 && dropped_ + 1 < size();
             ++dropped_) {
            held_ -= nodes_[dropped_].bytes;
            nodes_[dropped_].entry.reset();
        }
        return size();
    }

    // It reads the branch from where its newest compaction begins, unless the old leaf is on that.
    void move_leaf(Position position) {
        std::vector<std::pair<Position, Entry>> path;
        Position ancestor = position;
        for (Position start = 0; ancestor != leaf_ && ancestor != 0 && ancestor >= start;
             ancestor = parent(ancestor)) {
            if (start == 0) start = nodes_[ancestor - 1].start;
            path.emplace_back(ancestor, at(ancestor));
        }
        if (ancestor != leaf_) {
            context_.clear();
            origins_.clear();
            outdated_ = 0;
            facts_ = {};
        }
        for (auto step = path.rbegin(); step != path.rend(); ++step) apply(*step->second, step->first);
        leaf_ = position;
    }

    // Fails if the entry has left memory, and the store no longer has it.
    Entry at(Position position) const {
        const Node& node = nodes_[position - 1];
        if (node.entry) return node.entry;
        std::optional<DecodedEntry> decoded = decode_entry(fetch(node.line));
        if (!decoded || decoded->entry.id != node.id)
            fail(ErrorKind::file, "The store no longer has the entry ", node.id);
        return finished(std::move(decoded->entry), node.parent);
    }

    // In the place of one that cannot be read, it gives a meta entry of the type "lost".
    Entry at_or_lost(Position position) const {
        if (Result<Entry> entry = guarded([&] { return at(position); })) return std::move(*entry);
        SessionEntry lost = meta_entry("lost");
        lost.id = id(position);
        return finished(std::move(lost), parent(position));
    }

    // For another store, which `same` has been loaded from.
    void take_lines_of(const Tree& same) {
        for (Position i = 0; i < std::min(size(), same.size()); ++i) nodes_[i].line = same.nodes_[i].line;
        lines = same.lines;
    }

    std::function<std::string(std::uint64_t line)> fetch;  // null if the store cannot seek
    std::uint64_t lines = 0;                               // in the store

    // The newest entry with this id, or 0.
    Position find(const std::string& id) const {
        const auto found = positions_.find(id);
        return found == positions_.end() ? 0 : found->second;
    }

    // The same, but it fails on an unknown id, and "" is the root.
    Position require(const std::string& id) const {
        if (!id.empty() && find(id) == 0) reject("The session has no entry with the id \"", id, "\"");
        return id.empty() ? 0 : find(id);
    }

    std::string id(Position position) const { return position == 0 ? "" : nodes_[position - 1].id; }
    Position leaf() const { return leaf_; }
    Position parent(Position position) const { return nodes_[position - 1].parent; }
    bool is_in_memory() const { return dropped_ == 0; }
    std::size_t size() const { return nodes_.size(); }
    const Messages& context() const { return context_; }
    // The last entry of the context's message with this index; 0 for a summary.
    Position origin(std::size_t message) const { return origins_[message]; }
    const Facts& facts() const { return facts_; }
    const std::optional<std::string>& project_context() const { return project_context_; }

private:
    struct Node {
        std::string id;
        Position parent;
        Position start;  // for a compaction, the first entry that it keeps; else 0
        std::uint64_t line;
        std::size_t bytes;
        Entry entry;  // null once it has left memory
    };

    Entry finished(SessionEntry entry, Position parent) const {
        entry.parent_id = parent == 0 ? std::nullopt : std::optional(id(parent));
        if (holds_message(entry))
            std::tie(entry.message.id, entry.message.timestamp) = std::tie(entry.id, entry.timestamp);
        return std::make_shared<const SessionEntry>(std::move(entry));
    }

    void apply(const SessionEntry& entry, Position position) {
        if (entry.type == "meta") apply_meta(entry);
        if (!holds_message(entry)) return;
        facts_.take_message(entry, position);
        const bool after_result = !context_.empty() && context_.back().role == Role::user &&
                                  !context_.back().content.empty() &&
                                  context_.back().content.back().get_if<ToolResultBlock>();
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
            facts_.keep_sightings_between(0, origins_.empty() ? 0 : origins_.back());
            if (kept == 0) facts_.words.clear(), facts_.tokens_after = 0;
            const auto has_note = [&](const Message& message) {
                return ends_with(message.text(), facts_.note);
            };
            if (!any_of(context_, has_note)) facts_.note.clear();
        }
        if (type == "compaction" && !string_at(entry.data, "summary").empty()) {
            const Json& id = member(entry.data, "first_kept_id");
            const std::size_t old_summaries = !origins_.empty() && origins_.front() == 0 ? 1 : 0;
            const auto cut = static_cast<std::ptrdiff_t>(
                id.is_null() ? context_.size() : message_at(id).value_or(old_summaries));
            outdate_all();
            if (cut > 0)
                facts_.keep_sightings_between(origins_[static_cast<std::size_t>(cut) - 1] + 1, size());
            if (cut == 0) {
                context_.insert(context_.begin(), Message());
                origins_.insert(origins_.begin(), 0);
            } else {
                context_.erase(context_.begin() + 1, context_.begin() + cut);
                origins_.erase(origins_.begin() + 1, origins_.begin() + cut);
            }
            context_.front() = summary_message(entry);
            facts_.take_compaction(entry);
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

    std::deque<Node> nodes_;
    std::unordered_map<std::string, Position> positions_;
    std::size_t dropped_ = 0, held_ = 0;  // the entries that have left memory, and the bytes of the others
    Position leaf_ = 0;
    std::optional<std::string> project_context_;

    Facts facts_;
    Messages context_;
    std::vector<Position> origins_;  // of each message's last entry; 0 for a summary
    std::size_t outdated_ = 0;       // this many messages are outdated already
};

}  // namespace mini_agent::detail
