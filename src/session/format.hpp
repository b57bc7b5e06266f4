// Entries as lines of a session file. docs/formats.md describes the format.
#pragma once

#include "core/failure.hpp"
#include "session/summary.hpp"

namespace mini_agent::detail {

// An entry wraps a few levels around what a reply may hold.
static constexpr std::size_t max_entry_depth = max_json_depth + 16;

// ---- Writing

static Json reply_data(const Message& reply) {
    Json data = make_object("content", blocks_to_json(reply.content), "stop_reason", reply.stop_reason,
                            "usage", usage_to_json(reply.usage));
    add_reply_facts(data, reply);
    return data;
}

static Json result_data(const Message& message) {
    MINI_AGENT_DETAIL_ASSERT(message.content.size() == 1 && has_results(message));
    Json data = block_to_json(message.content[0]);
    data.erase("type");
    data["details"] = message.content[0].get_if<ToolResultBlock>()->details;
    return data;
}

static Json user_data(const Message& message) {
    const auto* only_text = message.content.size() == 1 ? message.content[0].get_if<TextBlock>() : nullptr;
    const bool is_plain_text = only_text && only_text->citations.empty();
    Json content = is_plain_text ? Json(only_text->text) : blocks_to_json(message.content);
    return make_object("content", std::move(content), "author", name_of(message.author));
}

static Json message_data(const SessionEntry& entry) {
    if (is_reply_entry(entry)) return reply_data(entry.message);
    if (is_result_entry(entry)) return result_data(entry.message);
    return user_data(entry.message);
}

static Json entry_data(const SessionEntry& entry) {
    if (!holds_message(entry)) return entry.data;
    Json data = message_data(entry);
    if (entry.data.is_object()) data.update(entry.data);
    return data;
}

// The line has no newline.
inline std::string encode_entry(const SessionEntry& entry) {
    Json model = is_reply_entry(entry) ? Json(entry.message.model) : Json();
    const Json json =
        make_object("id", entry.id, "parent_id", field_to_json(entry.parent_id), "type", entry.type, "data",
                    entry_data(entry), "timestamp", entry.timestamp, "model", std::move(model));
    if (nests_deeper(json, max_entry_depth))
        reject("The message has JSON that is nested too deeply to be read back");
    return dump_json(json);
}

// ---- Reading

struct DecodedEntry {
    SessionEntry entry;
    bool names_parent = false;  // if not, its parent is the entry before
    bool has_unreadable_part = false;
};

// Files of 0.1.0 and 0.2.0 name no author, so the words that those versions wrote have to tell.
static void recognise_old_words(SessionEntry& entry) {
    const std::string text = entry.message.text();
    if (text == continue_prompt || starts_with(text, summary_heading)) entry.message.author = Author::library;
    if (!starts_with(text, "[Project update]")) return;
    entry.message.author = Author::hook;
    write_into(entry, PromptNotes{"", true});
}

// Takes the message's own fields out of `data`. False if one that is required is missing.
static bool take_message(SessionEntry& entry, Json& data) {
    Message& message = entry.message;
    if (is_result_entry(entry)) {
        if (!member(data, "tool_use_id").is_string()) return false;
        message = message_from(Author::library, {take_result(data)});
        return true;
    }
    Json content = take(data, "content");
    if (!content.is_string() && !content.is_array()) return false;
    message.content = blocks_from_json(std::move(content));
    if (is_reply_entry(entry)) {
        message.role = Role::assistant;
        take_reply_facts(message, data);
    } else {
        message.author = author_named(take_string(data, "author"));
    }
    return true;
}

// Whatever the message has not taken was saved beside it, whether or not this version knows the key.
static void keep_remaining_fields(SessionEntry& entry, Json& data) {
    for (auto& [key, value] : data.get_ref<Json::object_t&>()) {
        if (value.is_null()) continue;
        if (entry.data.is_null()) entry.data = Json::object();
        entry.data.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
    }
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
    const bool is_root = parent.is_null() && json.contains("parent_id");
    decoded.names_parent = parent.is_string() || is_root;
    if (parent.is_string()) entry.parent_id = parent.get<std::string>();
    if (const Json& time = member(json, "timestamp"); time.is_number()) entry.timestamp = time.get<double>();

    Json data = take(json, "data");
    if (!holds_message(entry)) {
        entry.data = std::move(data);
        return decoded;
    }
    decoded.has_unreadable_part = !is_readable_content(member(data, "content"), is_result_entry(entry));
    if (!take_message(entry, data)) return std::nullopt;
    if (is_reply_entry(entry)) entry.message.model = take_string(json, "model");
    keep_remaining_fields(entry, data);
    if (is_user_entry(entry) && !data.contains("author")) recognise_old_words(entry);
    return decoded;
}

// Whether a last line without a newline is what a crash leaves of an entry.
inline bool is_torn_entry(std::string_view line) {
    // After a power cut, the end of a file can read as NULs.
    line = trim(line.substr(0, line.find_last_not_of('\0') + 1));
    const std::string start = replace_all(line.substr(0, 16), " ", "");
    const std::string_view opening = R"({"id":")";
    const bool opens_like_entry = starts_with(start, opening) || starts_with(opening, start);
    return opens_like_entry && is_unfinished_json(line, max_entry_depth);
}

}  // namespace mini_agent::detail
