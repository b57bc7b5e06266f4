#include "session/tree.hpp"

#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "session/format.hpp"

namespace mini_agent::detail {

static constexpr std::string_view summary_heading = "[Previous conversation summary]\n";

Message summary_message(std::string_view summary) {
    return {Role::user, {TextBlock{std::string(summary_heading).append(summary)}}};
}

std::optional<std::string> summary_in(const Message& message) {
    const std::string text = message.role == Role::user ? message.text() : "";
    return starts_with(text, summary_heading) ? std::optional(text.substr(summary_heading.size()))
                                              : std::nullopt;
}

static Json id_or_null(const Message* message) { return message ? Json(message->id) : Json(); }

Json compaction_meta(const std::string& summary, const Message* first_kept) {
    return make_object("type", "compaction", "summary", summary, "first_kept_id", id_or_null(first_kept));
}

Json rewind_meta(const Message* first_dropped) {
    return make_object("type", "rewind", "first_dropped_id", id_or_null(first_dropped));
}

Json drop_thinking_meta() { return make_object("type", "drop_thinking"); }

Json project_context_meta(const std::string& text) {
    return make_object("type", "project_context", "text", text);
}

Tree::Position Tree::add(SessionEntry entry, Position parent) {
    entry.parent_id = parent == 0 ? std::nullopt : std::optional(entries_[parent - 1].id);
    if (holds_message(entry)) {
        entry.message.id = entry.id;
        entry.message.timestamp = entry.timestamp;
    }
    const std::string_view meta_type = entry.type == "meta" ? string_at(entry.data, "type") : "";
    if (meta_type == "project_context" && !project_context_) project_context_ = string_at(entry.data, "text");
    positions_[entry.id] = entries_.size() + 1;
    entries_.push_back(std::move(entry));
    parents_.push_back(parent);
    return entries_.size();
}

Tree::Position Tree::find(const std::string& id) const {
    const auto found = positions_.find(id);
    return found == positions_.end() ? 0 : found->second;
}

void Tree::move_leaf(Position position) {
    std::vector<Position> path;
    Position ancestor = position;
    for (; ancestor != leaf_ && ancestor != 0; ancestor = parent(ancestor)) path.push_back(ancestor);
    if (ancestor != leaf_) {
        context_.clear();
        origins_.clear();
        outdated_ = 0;
    }
    std::for_each(path.rbegin(), path.rend(), [&](Position step) { apply(step); });
    leaf_ = position;
}

void Tree::apply(Position position) {
    const SessionEntry& entry = entries_[position - 1];
    if (entry.type == "meta") apply_meta(entry);
    if (!holds_message(entry)) return;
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

// The index of the message that holds this entry, or of the next one. Nothing if the entry is lost.
std::optional<std::size_t> Tree::message_at(const Json& id) const {
    const Position position = id.is_string() ? find(id.get<std::string>()) : 0;
    if (position == 0) return std::nullopt;
    return static_cast<std::size_t>(std::lower_bound(origins_.begin(), origins_.end(), position) -
                                    origins_.begin());
}

void Tree::outdate_all() {
    for (; outdated_ < context_.size(); ++outdated_) outdate(context_[outdated_]);
}

// Where an entry names one that damage has taken, no message is dropped.
void Tree::apply_meta(const SessionEntry& entry) {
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
    }
    if (type == "compaction" && !string_at(entry.data, "summary").empty()) {
        const Json& id = member(entry.data, "first_kept_id");
        const std::size_t old_summaries = !origins_.empty() && origins_.front() == 0 ? 1 : 0;
        const auto cut = static_cast<std::ptrdiff_t>(id.is_null() ? context_.size()
                                                                  : message_at(id).value_or(old_summaries));
        outdate_all();
        if (cut == 0) {
            context_.emplace(context_.begin());
            origins_.emplace(origins_.begin());
        } else {
            context_.erase(context_.begin() + 1, context_.begin() + cut);
            origins_.erase(origins_.begin() + 1, origins_.begin() + cut);
        }
        context_.front() = {Role::user, summary_message(string_at(entry.data, "summary")).content, entry.id,
                            entry.timestamp};
        origins_.front() = 0;
        outdated_ = context_.size();
    }
}

}  // namespace mini_agent::detail
