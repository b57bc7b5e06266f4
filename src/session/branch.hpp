// What the entries from the root to the leaf add up to: the context, the facts, and the call that waits.
//
// apply() is the only way in, on appending as on opening, so memory and file cannot drift apart.
#pragma once

#include <unordered_map>

#include "core/assert.hpp"
#include "session/summary.hpp"
#include "session/waiting.hpp"

namespace mini_agent::detail {

using PositionsById = std::unordered_map<std::string, Position>;

// A compaction without a summary is damaged, and is passed over.
inline std::optional<CompactionEntry> compaction_in(const SessionEntry& entry) {
    if (!is_a<CompactionEntry>(entry)) return std::nullopt;
    auto compaction = read_as<CompactionEntry>(entry);
    if (compaction.summary.empty()) return std::nullopt;
    return compaction;
}

class Branch {
public:
    // An entry of any other kind, such as a custom one, changes nothing here.
    void apply(const SessionEntry& entry, Position position, const PositionsById& positions) {
        waits_.apply(entry, position);
        if (holds_message(entry)) {
            add_message(entry, position);
        } else if (is_a<DropThinkingEntry>(entry)) {
            for (Message& message : context_) drop_thinking(message);
        } else if (is_a<ToolsEntry>(entry)) {
            facts_.tools_hash = read_as<ToolsEntry>(entry).hash;
            outdate_from(0);
        } else if (is_a<RewindEntry>(entry)) {
            rewind(read_as<RewindEntry>(entry), positions);
        } else if (const std::optional<CompactionEntry> compaction = compaction_in(entry)) {
            compact(*compaction, entry, positions);
        }
        MINI_AGENT_DETAIL_ASSERT(context_.size() == origins_.size());
    }

    const Messages& context() const { return context_; }
    // The position of the last entry of the context's message with this index, or 0 for the summary.
    Position origin(std::size_t message) const { return origins_[message]; }
    const Facts& facts() const { return facts_; }
    const WaitTracker& waits() const { return waits_; }

private:
    void add_message(const SessionEntry& entry, Position position) {
        if (is_user_entry(entry)) facts_.take_prompt(entry, position);
        if (is_result_entry(entry)) facts_.take_result(entry, position);
        // Results that follow each other form one message.
        if (is_result_entry(entry) && ends_with_result()) {
            context_.back().content.push_back(entry.message.content.front());
            context_.back().id = entry.id;
            origins_.back() = position;
        } else {
            context_.push_back(entry.message);
            origins_.push_back(position);
        }
    }

    bool ends_with_result() const {
        if (context_.empty()) return false;
        const Message& last = context_.back();
        return last.role == Role::user && !last.content.empty() &&
               last.content.back().get_if<ToolResultBlock>();
    }

    // If damage has taken the entry that it names, no message is dropped.
    void rewind(const RewindEntry& entry, const PositionsById& positions) {
        std::size_t kept = 0;
        if (entry.first_dropped_id)
            kept = index_of(*entry.first_dropped_id, positions).value_or(context_.size());
        context_.resize(kept);
        origins_.resize(kept);
        outdated_ = std::min(outdated_, kept);
        if (kept == 0) return facts_.forget_all_messages();
        facts_.forget_after(origins_.back());
    }

    // If damage has taken the entry that it names, the summary replaces only an older summary.
    void compact(const CompactionEntry& compaction, const SessionEntry& entry,
                 const PositionsById& positions) {
        const std::size_t older_summaries = !origins_.empty() && origins_.front() == 0 ? 1 : 0;
        std::size_t replaced = context_.size();
        if (compaction.first_kept_id)
            replaced = index_of(*compaction.first_kept_id, positions).value_or(older_summaries);
        facts_.take_compaction(compaction, replaced == 0 ? 0 : origins_[replaced - 1]);
        outdate_from(replaced);

        Message summary = summary_message(compaction);
        summary.id = entry.id;
        summary.timestamp = entry.timestamp;
        replace_first(context_, replaced, std::move(summary));
        replace_first(origins_, replaced, Position{0});
        outdated_ = context_.size();
    }

    void outdate_from(std::size_t first) {
        for (std::size_t i = std::max(outdated_, first); i < context_.size(); ++i) outdate(context_[i]);
        outdated_ = context_.size();
    }

    // Puts one item in the place of the first `count`.
    template <class T>
    static void replace_first(std::vector<T>& items, std::size_t count, T item) {
        if (count == 0) {
            items.insert(items.begin(), std::move(item));
            return;
        }
        items.front() = std::move(item);
        items.erase(items.begin() + 1, items.begin() + static_cast<std::ptrdiff_t>(count));
    }

    // The index of the message that holds this entry, or of the next one. Nothing if there is no such entry.
    std::optional<std::size_t> index_of(const std::string& id, const PositionsById& positions) const {
        const auto found = positions.find(id);
        if (found == positions.end()) return std::nullopt;
        const auto origin = std::lower_bound(origins_.begin(), origins_.end(), found->second);
        return static_cast<std::size_t>(origin - origins_.begin());
    }

    Messages context_;
    std::vector<Position> origins_;  // one for each message, in rising order
    std::size_t outdated_ = 0;       // this many messages have been through outdate() already
    Facts facts_;
    WaitTracker waits_;
};

}  // namespace mini_agent::detail
