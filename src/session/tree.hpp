// All entries of a session, and its leaf.
//
// An entry's parent always comes before it, so there can be no cycle, and nothing here recurses. If the store
// can seek, old entries leave memory, and only their place in the store stays.
#pragma once

#include <deque>

#include "session/branch.hpp"
#include "session/format.hpp"

namespace mini_agent::detail {

using SharedEntry = std::shared_ptr<const SessionEntry>;
// Gives a line of the store by its number, or fails.
using LineReader = std::function<std::string(std::uint64_t number)>;

// Fills in what an entry has from its place in the tree, and what its message has from the entry.
static SharedEntry placed_below(std::optional<std::string> parent_id, SessionEntry entry) {
    entry.parent_id = std::move(parent_id);
    if (holds_message(entry)) {
        entry.message.id = entry.id;
        entry.message.timestamp = entry.timestamp;
    }
    return std::make_shared<const SessionEntry>(std::move(entry));
}

// An entry, or all that it takes to read it from the store. That may run the host's code, so it is apart from
// the tree, and needs no lock on it.
struct EntryHandle {
    SharedEntry in_memory{};
    std::string id{};
    std::optional<std::string> parent_id{};
    std::uint64_t line = 0;
    LineReader read_line{};

    // Fails if the store no longer has it.
    SharedEntry get() const {
        if (in_memory) return in_memory;
        std::optional<DecodedEntry> decoded = decode_entry(read_line(line));
        if (!decoded || decoded->entry.id != id)
            fail(ErrorKind::file, "The store no longer has the entry ", id);
        return placed_below(parent_id, std::move(decoded->entry));
    }

    // Gives a LostEntry instead of failing.
    SharedEntry get_or_lost() const {
        if (Result<SharedEntry> entry = guarded([&] { return get(); })) return std::move(*entry);
        SessionEntry lost = meta_entry(LostEntry{});
        lost.id = id;
        return placed_below(parent_id, std::move(lost));
    }
};

// Where the store has an entry.
struct StoredLine {
    std::uint64_t number = 0;
    std::size_t bytes = 0;
};

class Tree {
public:
    // Adds the entry below `parent`. It does not move the leaf.
    Position add(SessionEntry entry, Position parent, StoredLine line) {
        MINI_AGENT_DETAIL_ASSERT(parent <= size());
        const Position position = size() + 1;
        if (is_a<ProjectContextEntry>(entry) && !project_context_)
            project_context_ = read_as<ProjectContextEntry>(entry).text;
        if (is_a<PropertyEntry>(entry)) {
            auto property = read_as<PropertyEntry>(entry);
            properties_[property.name] = std::move(property.value);
        }
        const std::optional<CompactionEntry> compaction = compaction_in(entry);
        Position first_kept = 0;
        if (compaction) first_kept = compaction->first_kept_id ? find(*compaction->first_kept_id) : position;
        if (parent != size()) newest_branch_start_ = position;

        positions_[entry.id] = position;
        std::string id = entry.id;
        SharedEntry shared = placed_below(id_or_nothing(parent), std::move(entry));
        nodes_.push_back({std::move(id), parent, first_kept, line, std::move(shared)});
        bytes_in_memory_ += line.bytes;
        evict_down_to(compaction ? memory_after_compaction : max_memory);
        return position;
    }

    // The entries that have to be applied for the leaf to come to `target`.
    struct Route {
        Position target = 0;
        bool starts_at_leaf = false;  // otherwise the branch is worked out anew
        std::vector<std::pair<Position, SharedEntry>> newest_first{};
    };

    // It goes up from the target as far as the leaf, the root, or the first entry that the newest compaction
    // keeps. It may read from the store, and fail.
    Route route_to(Position target) const {
        Route route{target};
        Position first_needed = 0;
        Position at = target;
        for (; at != leaf_ && at != 0 && at >= first_needed; at = parent(at)) {
            if (first_needed == 0) first_needed = node(at).first_kept;
            route.newest_first.emplace_back(at, handle(at).get());
        }
        route.starts_at_leaf = at == leaf_;
        return route;
    }

    void move_leaf(const Route& route) {
        if (!route.starts_at_leaf) branch_ = {};
        for (auto step = route.newest_first.rbegin(); step != route.newest_first.rend(); ++step)
            branch_.apply(*step->second, step->first, positions_);
        leaf_ = route.target;
    }

    // Adds the entry below the leaf, and makes it the leaf.
    void grow(SessionEntry entry, StoredLine line) {
        leaf_ = add(std::move(entry), leaf_, line);
        branch_.apply(*node(leaf_).entry, leaf_, positions_);
    }

    EntryHandle handle(Position position) const {
        const Node& found = node(position);
        if (found.entry) return {found.entry};
        MINI_AGENT_DETAIL_ASSERT(read_line_);
        return {nullptr, found.id, id_or_nothing(found.parent), found.line.number, read_line_};
    }

    // The newest entry with this id, or 0.
    Position find(const std::string& id) const {
        const auto found = positions_.find(id);
        return found == positions_.end() ? 0 : found->second;
    }

    // The same, but it fails on an unknown id, and "" is the root.
    Position require(const std::string& id) const {
        if (id.empty()) return 0;
        const Position position = find(id);
        if (position == 0) reject("The session has no entry with the id \"", id, "\"");
        return position;
    }

    std::string id(Position position) const { return position == 0 ? "" : node(position).id; }
    std::optional<std::string> id_or_nothing(Position position) const {
        if (position == 0) return std::nullopt;
        return id(position);
    }
    Position parent(Position position) const { return node(position).parent; }
    Position leaf() const { return leaf_; }
    std::size_t size() const { return nodes_.size(); }

    const Branch& branch() const { return branch_; }
    const std::optional<std::string>& project_context() const { return project_context_; }
    const std::map<std::string, Json>& properties() const { return properties_; }
    Wait wait() const {
        // If the leaf has been moved back, the newest entry is on another branch, and so overtakes all.
        const Position undisturbed_from = leaf_ == size() ? newest_branch_start_ : SIZE_MAX;
        return branch_.waits().wait(undisturbed_from);
    }

    // Without a reader, all entries stay in memory.
    void read_lines_with(LineReader reader) { read_line_ = std::move(reader); }
    bool is_in_memory() const { return evicted_ == 0; }

    // For a move to another store. `copy` has been loaded from that, and has the same entries.
    void take_line_numbers_of(const Tree& copy) {
        for (std::size_t i = 0; i < std::min(size(), copy.size()); ++i)
            nodes_[i].line.number = copy.nodes_[i].line.number;
    }

private:
    static constexpr std::size_t max_memory = std::size_t{32} << 20;
    static constexpr std::size_t memory_after_compaction = std::size_t{8} << 20;

    struct Node {
        std::string id;
        Position parent;
        Position first_kept;  // for a compaction, the first entry that it keeps; else 0
        StoredLine line;
        SharedEntry entry;  // null once it has left memory
    };

    const Node& node(Position position) const {
        MINI_AGENT_DETAIL_ASSERT(position >= 1 && position <= size());
        return nodes_[position - 1];
    }

    // The oldest entries go first, as the newest are likely to be the context. The very newest always stays.
    void evict_down_to(std::size_t bytes) {
        if (!read_line_) return;
        while (bytes_in_memory_ > bytes && evicted_ + 1 < size()) {
            Node& oldest = nodes_[evicted_++];
            bytes_in_memory_ -= oldest.line.bytes;
            oldest.entry.reset();
        }
    }

    std::deque<Node> nodes_;
    PositionsById positions_;
    Position leaf_ = 0;
    Position newest_branch_start_ = 0;  // the newest entry whose parent is not the entry written before it
    Branch branch_;
    std::optional<std::string> project_context_;
    std::map<std::string, Json> properties_;

    LineReader read_line_;
    std::size_t evicted_ = 0;  // this many of the oldest entries have left memory
    std::size_t bytes_in_memory_ = 0;
};

}  // namespace mini_agent::detail
