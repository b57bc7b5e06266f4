// Entries as lines of a session file. docs/sessions.md describes the format.
#pragma once

#include "core/blocks.hpp"
#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "session/session.hpp"

namespace mini_agent::detail {

struct DecodedEntry {
    SessionEntry entry;
    bool names_parent = false;  // if not, its parent is the entry before
    bool has_unreadable_part = false;
};

// An entry wraps a few levels around what a reply may hold.
static constexpr std::size_t max_entry_depth = max_json_depth + 16;

inline bool holds_message(const SessionEntry& entry) {
    return is_one_of(entry.type, {"user", "assistant", "tool_result"});
}

static SessionEntry message_entry(const char* type, Message message) {
    SessionEntry entry;
    entry.type = type;
    entry.timestamp = message.timestamp;
    entry.message = std::move(message);
    return entry;
}

// One entry for each tool result, then one for the rest. They have no ids yet.
inline std::vector<SessionEntry> entries_for(Message message) {
    std::vector<SessionEntry> entries;
    if (message.role == Role::assistant) {
        entries.push_back(message_entry("assistant", std::move(message)));
        return entries;
    }
    Message rest{Role::user, {}, "", message.timestamp};
    for (const Block& block : message.content) {
        if (block.get_if<ToolResultBlock>()) {
            entries.push_back(message_entry("tool_result", {Role::user, {block}, "", message.timestamp}));
        } else {
            rest.content.push_back(block);
        }
    }
    if (entries.empty() || !rest.content.empty()) entries.push_back(message_entry("user", std::move(rest)));
    return entries;
}

inline SessionEntry meta_entry(Json data) {
    SessionEntry entry;
    entry.type = "meta";
    entry.data = std::move(data);
    return entry;
}

static Json entry_data(const SessionEntry& entry) {
    const Message& message = entry.message;
    if (!holds_message(entry)) return entry.data;
    if (message.role == Role::assistant) {
        Json data = make_object("content", blocks_to_json(message.content), "stop_reason",
                                message.stop_reason, "usage", usage_to_json(message.usage));
        if (!message.container.empty()) data["container"] = message.container;
        if (!message.requested_model.empty()) data["requested_model"] = message.requested_model;
        if (!message.view.is_null()) data["view"] = message.view;
        return data;
    }
    if (message.content.size() == 1) {
        const auto* text = message.content[0].get_if<TextBlock>();
        if (text && text->citations.empty()) return make_object("content", text->text);
        if (const auto* result = message.content[0].get_if<ToolResultBlock>()) {
            Json data = block_to_json(message.content[0]);
            data.erase("type");
            data["details"] = result->details;
            return data;
        }
    }
    return make_object("content", blocks_to_json(message.content));
}

// Without a newline.
inline std::string encode_entry(const SessionEntry& entry) {
    const Json json =
        make_object("id", entry.id, "parent_id", entry.parent_id ? Json(*entry.parent_id) : Json(), "type",
                    entry.type, "data", entry_data(entry), "timestamp", entry.timestamp, "model",
                    entry.type == "assistant" ? Json(entry.message.model) : Json());
    if (nests_deeper(json, max_entry_depth)) {
        fail(ErrorKind::invalid_argument, "The message has JSON that is nested too deeply to be read back");
    }
    return dump_json(json);
}

// Nothing if the line is no entry.
inline std::optional<DecodedEntry> decode_entry(std::string_view line) {
    Json json = parse_json_or_null(line, max_entry_depth);
    if (!member(json, "id").is_string() || !member(json, "type").is_string()) return std::nullopt;
    DecodedEntry decoded;
    SessionEntry& entry = decoded.entry;
    entry.id = take_string(json, "id");
    entry.type = take_string(json, "type");
    const Json& parent = member(json, "parent_id");
    decoded.names_parent = parent.is_string() || (parent.is_null() && json.contains("parent_id"));
    if (parent.is_string()) entry.parent_id = parent.get<std::string>();
    if (const Json& time = member(json, "timestamp"); time.is_number()) entry.timestamp = time.get<double>();

    Json data = take(json, "data");
    if (!holds_message(entry)) {
        entry.data = std::move(data);
        return decoded;
    }
    Message& message = entry.message;
    decoded.has_unreadable_part = !is_readable_content(member(data, "content"), entry.type == "tool_result");
    if (entry.type == "tool_result") {
        if (!member(data, "tool_use_id").is_string()) return std::nullopt;
        message.content.emplace_back(result_from_json(std::move(data)));
        return decoded;
    }
    if (!member(data, "content").is_string() && !member(data, "content").is_array()) return std::nullopt;
    message.content = blocks_from_json(take(data, "content"));
    if (entry.type == "assistant") {
        message.role = Role::assistant;
        message.stop_reason = take_string(data, "stop_reason");
        message.model = take_string(json, "model");
        message.container = take_string(data, "container");
        message.requested_model = take_string(data, "requested_model");
        message.view = take(data, "view");
        merge_usage(message.usage, member(data, "usage"));
    }
    return decoded;
}

// Whether a last line without a newline is what a crash leaves of an entry.
inline bool is_torn_entry(std::string_view line) {
    // After a power cut, the end of a file can read as NULs.
    line = trim(line.substr(0, line.find_last_not_of('\0') + 1));
    const std::string start = replace_all(line.substr(0, 16), " ", "");
    const std::string_view opening = R"({"id":")";
    return (starts_with(start, opening) || starts_with(opening, start)) &&
           is_unfinished_json(line, max_entry_depth);
}

inline std::string preview(const SessionEntry& entry) {
    std::string text = holds_message(entry) ? "" : std::string(string_at(entry.data, "type"));
    for (const Block& block : entry.message.content) {
        if (const auto* words = block.get_if<TextBlock>())
            text.append(" ").append(first_bytes(words->text, 400));
        if (const auto* call = block.get_if<ToolUseBlock>())
            text += " " + call->name + " " + dump_json(call->input);
        if (const auto* result = block.get_if<ToolResultBlock>()) text += first_bytes(result->content, 400);
        if (block.get_if<ImageBlock>()) text += " [image]";
    }
    return mend_utf8(std::string(first_chars(one_line(first_bytes(text, 800)), 80)));
}

}  // namespace mini_agent::detail
