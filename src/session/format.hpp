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

inline constexpr const char* summary_heading = "[Previous conversation summary]\n";

inline SessionEntry new_entry(const char* type, Message message, Json data = {}) {
    return {"", std::nullopt, type, message.timestamp, std::move(message), std::move(data)};
}

// docs/sessions.md lists the types and their fields.
template <class... Fields>
SessionEntry meta_entry(const char* type, Fields&&... fields) {
    return new_entry("meta", {}, make_object("type", type, std::forward<Fields>(fields)...));
}

// "" for any other entry.
inline std::string_view meta_type(const SessionEntry& entry) {
    return entry.type == "meta" ? string_at(entry.data, "type") : "";
}

// The names of the files that write and edit have changed in the call with this result.
inline Strings files_changed_by(const SessionEntry& result) {
    Strings names;
    for (const Json& name : member(result.data, "changed")) {
        if (name.is_string()) names.push_back(name);
    }
    const Json& as_of_0_3_0 = member(result.data, "file");
    if (names.empty() && as_of_0_3_0.contains("changed")) names.emplace_back(string_at(as_of_0_3_0, "path"));
    return names;
}

// One entry for each tool result, then one for the rest. They have no ids yet.
inline std::vector<SessionEntry> entries_for(Message message) {
    std::vector<SessionEntry> entries;
    for (const Block& block : std::exchange(message.content, {})) {
        if (message.role == Role::user && block.get_if<ToolResultBlock>()) {
            entries.push_back(new_entry("tool_result", message_from(Author::library, {block})));
            entries.back().timestamp = message.timestamp;
        } else {
            message.content.push_back(block);
        }
    }
    const char* type = message.role == Role::user ? "user" : "assistant";
    if (entries.empty() || !message.content.empty()) entries.push_back(new_entry(type, std::move(message)));
    return entries;
}

static Json entry_data(const SessionEntry& entry) {
    if (!holds_message(entry)) return entry.data;
    const Message& message = entry.message;
    Json data;
    if (entry.type == "assistant") {
        data = make_object("content", blocks_to_json(message.content), "stop_reason", message.stop_reason,
                           "usage", usage_to_json(message.usage));
        add_reply_facts(data, message);
    } else if (entry.type == "tool_result") {
        data = block_to_json(message.content[0]);
        data.erase("type");
        data["details"] = message.content[0].get_if<ToolResultBlock>()->details;
    } else {
        const auto* text = message.content.size() == 1 ? message.content[0].get_if<TextBlock>() : nullptr;
        data = make_object(
            "content", text && text->citations.empty() ? Json(text->text) : blocks_to_json(message.content),
            "author", name_of(message.author));
    }
    if (entry.data.is_object()) data.update(entry.data);
    return data;
}

// Without a newline.
inline std::string encode_entry(const SessionEntry& entry) {
    const Json json =
        make_object("id", entry.id, "parent_id", entry.parent_id ? Json(*entry.parent_id) : Json(), "type",
                    entry.type, "data", entry_data(entry), "timestamp", entry.timestamp, "model",
                    entry.type == "assistant" ? Json(entry.message.model) : Json());
    if (nests_deeper(json, max_entry_depth)) {
        reject("The message has JSON that is nested too deeply to be read back");
    }
    return dump_json(json);
}

// Files of 0.1.0 and 0.2.0 name no author, so the words that those versions wrote have to tell.
static void recognise_old_words(SessionEntry& entry) {
    const std::string text = entry.message.text();
    if (text == continue_prompt || starts_with(text, summary_heading)) entry.message.author = Author::library;
    if (!starts_with(text, "[Project update]")) return;
    entry.message.author = Author::hook;
    entry.data["project_note"] = true;
}

// Nothing if the line is no entry.
inline std::optional<DecodedEntry> decode_entry(std::string_view line) {
    if (starts_with(line, utf8_bom)) line.remove_prefix(utf8_bom.size());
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
    for (const char* fact : {"spent", "folder", "seen", "changed", "effects", "watched", "file", "outcome",
                             "project_note", "copy"}) {
        if (data.contains(fact)) entry.data[fact] = take(data, fact);
    }
    if (entry.type == "tool_result") {
        if (!member(data, "tool_use_id").is_string()) return std::nullopt;
        message = message_from(Author::library, {result_from_json(std::move(data))});
        return decoded;
    }
    if (!member(data, "content").is_string() && !member(data, "content").is_array()) return std::nullopt;
    message.content = blocks_from_json(take(data, "content"));
    if (entry.type == "assistant") {
        message.role = Role::assistant;
        message.model = take_string(json, "model");
        take_reply_facts(message, data);
    } else {
        message.author = author_named(string_at(data, "author"));
        if (!data.contains("author")) recognise_old_words(entry);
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
            text += concat(" ", call->name, " ", dump_json(call->input));
        if (const auto* result = block.get_if<ToolResultBlock>()) text += first_bytes(result->content, 400);
        if (block.get_if<ImageBlock>()) text += " [image]";
    }
    return mend_utf8(std::string(first_chars(one_line(first_bytes(text, 800)), 80)));
}

}  // namespace mini_agent::detail
