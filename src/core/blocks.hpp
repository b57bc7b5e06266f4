// Blocks and usage in the API's JSON form, which session files share, and questions about them.
#pragma once

#include <algorithm>

#include "core/message.hpp"
#include "core/ranges.hpp"

namespace mini_agent::detail {

using Messages = std::vector<Message>;

// The user turn that asks the model to go on after its own.
inline constexpr const char* continue_prompt = "Continue.";

inline constexpr const char* author_names[] = {"user", "steering", "hook", "library"};
inline const char* name_of(Author author) { return author_names[static_cast<int>(author)]; }
inline Author author_named(std::string_view name) {
    const auto* found = std::find(std::begin(author_names), std::end(author_names), name);
    return found == std::end(author_names) ? Author::user : static_cast<Author>(found - author_names);
}

inline Message message_from(Author author, std::vector<Block> content) {
    Message message{Role::user, std::move(content)};
    message.author = author;
    return message;
}

Json block_to_json(const Block& block);
Json blocks_to_json(const std::vector<Block>& blocks);
Json text_to_json(std::string text);
// As events have it: without the details of results, and without what only the provider needs.
Json message_to_json(const Message& message);
// What a reply may have beside the API's fields. The second also takes its stop reason and its usage, and
// leaves null in the place of each field.
void add_reply_facts(Json& json, const Message& reply);
void take_reply_facts(Message& reply, Json& json);
Json usage_to_json(const Usage& usage);

// These take whatever they are given: a field of the wrong type counts as missing.
Block block_from_json(Json json);
std::vector<Block> blocks_from_json(Json content);
// This one leaves null in the place of each field that it has read.
ToolResultBlock take_result(Json& json);
// Whether those would lose nothing of a message's or a result's content.
bool is_readable_content(const Json& content, bool of_result = false);
// Overwrites only the counts that `json` has, as the usage in a stream is cumulative.
void merge_usage(Usage& usage, const Json& json);

// Input, output and cached tokens together.
inline std::int64_t all_tokens(const Usage& usage) {
    return usage.total() + usage.cache_read + usage.cache_write;
}

// About the bytes that the model reads. An image or a PDF counts as the text that would cost as much.
std::size_t block_size(const Block& block);

// The text of an attached file, in the tag that attachment() puts around it.
std::string tag_as_file(const std::string& name, const std::string& text);
// The name in that tag. Nothing if the text has another form.
std::optional<std::string> name_of_tagged_file(std::string_view text);

// The API's type of an opaque block, else "".
std::string_view opaque_type(const Block& block);
// Whether the block is an image, a result with one, or an opaque block other than thinking.
bool is_attachment(const Block& block);
bool has_image(const Block& block);
bool is_thinking(const Block& block);
bool is_signed_thinking(const Block& block);
// Removes what holds only after the history that the server saw: signed thinking, the usage and the view.
void outdate(Message& message);
// Removes all thinking, and the usage.
void drop_thinking(Message& message);
// Whether the block is the call of a tool that the server runs itself.
bool is_server_call(const Block& block);
// Whether the server wants this reply sent back, to go on with it.
bool is_paused(const Message& message);
// Whether the reply ran into max_tokens or the end of the window.
bool is_cut_off(const Message& message);
std::string what_cut_off(const Message& message);

// The model does not see such a tool until it has searched for it.
bool is_loaded_on_demand(const ToolSchema& tool);

inline bool any_block(const Message& message, bool (*matches)(const Block&)) {
    return any_of(message.content, matches);
}

inline bool any_block(const Messages& messages, bool (*matches)(const Block&)) {
    return any_of(messages, [&](const Message& message) { return any_block(message, matches); });
}

template <class T>
std::vector<const T*> blocks_of(const Message& message) {
    std::vector<const T*> found;
    for (const Block& block : message.content) {
        if (const T* value = block.get_if<T>()) found.push_back(value);
    }
    return found;
}

inline bool has_calls(const Message& message) { return !blocks_of<ToolUseBlock>(message).empty(); }

inline bool has_results(const Message& message) {
    return any_block(message, [](const Block& block) { return block.get_if<ToolResultBlock>() != nullptr; });
}

// Whether the message is from the user's side, and holds no results.
inline bool is_prompt(const Message& message) { return message.role == Role::user && !has_results(message); }

// Where the messages begin that follow the newest reply, which the model has therefore not seen.
inline std::size_t first_unseen(const Messages& context) {
    std::size_t first = context.size();
    while (first > 0 && context[first - 1].role == Role::user) --first;
    return first;
}

// The newest message that names a sandbox of the server's, or null. A summary does so for what it replaces.
inline const Message* newest_with_container(const Messages& messages) {
    for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
        if (!message->container.empty()) return &*message;
    }
    return nullptr;
}

inline Messages first_messages(const Messages& messages, std::size_t count) {
    return {messages.begin(), messages.begin() + static_cast<std::ptrdiff_t>(count)};
}

}  // namespace mini_agent::detail
