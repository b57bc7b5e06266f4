#include "core/blocks.hpp"

#include <algorithm>

#include "core/image.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

Json text_to_json(std::string text) { return make_object("type", "text", "text", std::move(text)); }

static Json image_to_json(const ImageBlock& image) {
    return make_object("type", "image", "source",
                       make_object("type", "base64", "media_type", image.media_type, "data", image.data));
}

static Json result_to_json(const ToolResultBlock& result) {
    Json content = result.images.empty() ? Json(result.content) : Json::array();
    if (content.is_array() && !is_blank(result.content)) content.push_back(text_to_json(result.content));
    for (const ImageBlock& image : result.images) content.push_back(image_to_json(image));
    return make_object("type", "tool_result", "tool_use_id", result.tool_use_id, "content",
                       std::move(content), "is_error", result.is_error);
}

Json block_to_json(const Block& block) {
    if (const auto* text = block.get_if<TextBlock>()) {
        if (text->citations.empty()) return text_to_json(text->text);
        return make_object("type", "text", "text", text->text, "citations", text->citations);
    }
    if (const auto* image = block.get_if<ImageBlock>()) return image_to_json(*image);
    if (const auto* call = block.get_if<ToolUseBlock>()) {
        Json json = make_object("type", "tool_use", "id", call->id, "name", call->name, "input", call->input);
        if (!call->caller.is_null()) json["caller"] = call->caller;
        if (!call->toolset_name.empty()) json["toolset_name"] = call->toolset_name;
        return json;
    }
    if (const auto* result = block.get_if<ToolResultBlock>()) return result_to_json(*result);
    const auto* opaque = block.get_if<OpaqueBlock>();
    return opaque ? opaque->json : Json();
}

Json blocks_to_json(const std::vector<Block>& blocks) {
    Json json = Json::array();
    for (const Block& block : blocks) json.push_back(block_to_json(block));
    return json;
}

static void add_ids(Json& json, const Message& reply) {
    if (!reply.response_id.empty()) json["response_id"] = reply.response_id;
    if (!reply.request_id.empty()) json["request_id"] = reply.request_id;
}

Json message_to_json(const Message& message) {
    Json json = make_object("id", message.id, "role", message.role == Role::user ? "user" : "assistant",
                            "content", blocks_to_json(message.content), "timestamp", message.timestamp);
    if (message.role == Role::assistant) {
        json["stop_reason"] = message.stop_reason;
        json["model"] = message.model;
        json["usage"] = usage_to_json(message.usage);
        add_ids(json, message);
    } else {
        json["author"] = name_of(message.author);
    }
    return json;
}

void add_reply_facts(Json& json, const Message& reply) {
    if (!reply.container.empty()) json["container"] = reply.container;
    if (reply.container_expires_at > 0) json["container_expires_at"] = reply.container_expires_at;
    add_ids(json, reply);
    if (!reply.requested_model.empty()) json["requested_model"] = reply.requested_model;
    if (reply.context_tokens > 0) json["context_tokens"] = reply.context_tokens;
    if (!reply.view.is_null()) json["view"] = reply.view;
}

void take_reply_facts(Message& reply, Json& json) {
    reply.stop_reason = take_string(json, "stop_reason");
    merge_usage(reply.usage, take(json, "usage"));
    reply.container = take_string(json, "container");
    reply.container_expires_at = static_cast<double>(count_in(take(json, "container_expires_at")));
    reply.response_id = take_string(json, "response_id");
    reply.request_id = take_string(json, "request_id");
    reply.requested_model = take_string(json, "requested_model");
    reply.context_tokens = count_in(take(json, "context_tokens"));
    reply.view = take(json, "view");
}

Json usage_to_json(const Usage& usage) {
    return make_object("input_tokens", usage.input, "output_tokens", usage.output, "cache_read_input_tokens",
                       usage.cache_read, "cache_creation_input_tokens", usage.cache_write);
}

ToolResultBlock take_result(Json& json) {
    ToolResultBlock result{take_string(json, "tool_use_id")};
    result.is_error = take(json, "is_error") == true;
    result.details = take(json, "details");
    if (member(json, "content").is_string()) {
        result.content = take_string(json, "content");
        return result;
    }
    for (const Block& block : blocks_from_json(take(json, "content"))) {
        if (const auto* image = block.get_if<ImageBlock>()) result.images.push_back(*image);
        if (const auto* text = block.get_if<TextBlock>()) {
            result.content += (result.content.empty() ? "" : "\n") + text->text;
        }
    }
    return result;
}

Block block_from_json(Json json) {
    const std::string type(string_at(json, "type"));
    if (type == "text") {
        Json citations = take(json, "citations");
        return TextBlock{take_string(json, "text"), citations.is_array() ? std::move(citations) : Json()};
    }
    if (type == "image" && member(member(json, "source"), "data").is_string()) {
        Json source = take(json, "source");
        return ImageBlock{take_string(source, "data"), take_string(source, "media_type")};
    }
    if (type == "tool_use") {
        Json input = take(json, "input");
        return ToolUseBlock{take_string(json, "id"), take_string(json, "name"),
                            input.is_null() ? Json::object() : std::move(input), take(json, "caller"),
                            take_string(json, "toolset_name")};
    }
    if (type == "tool_result") return take_result(json);
    return OpaqueBlock{std::move(json)};
}

std::vector<Block> blocks_from_json(Json content) {
    std::vector<Block> blocks;
    if (content.is_string()) blocks.emplace_back(TextBlock{std::move(content.get_ref<std::string&>())});
    if (content.is_array()) {
        for (Json& block : content) blocks.push_back(block_from_json(std::move(block)));
    }
    return blocks;
}

bool is_readable_content(const Json& content, bool of_result) {
    const auto is_readable_block = [&](const Json& block) {
        const std::string_view type = string_at(block, "type");
        if (type == "text") return member(block, "text").is_string();
        if (of_result) return type == "image" && member(member(block, "source"), "data").is_string();
        if (type == "tool_result") return is_readable_content(member(block, "content"), true);
        return !type.empty() || block.is_null();  // null stands for a block of a host's own type
    };
    if (!content.is_array()) return content.is_string() || content.is_null();
    return all_of(content, is_readable_block);
}

void merge_usage(Usage& usage, const Json& json) {
    usage = {count_at(json, "input_tokens", usage.input), count_at(json, "output_tokens", usage.output),
             count_at(json, "cache_read_input_tokens", usage.cache_read),
             count_at(json, "cache_creation_input_tokens", usage.cache_write)};
}

// For an image or a PDF whose size is not known: as much as 1,600 tokens of text.
static constexpr std::size_t image_bytes = 6400;

// Newer models take a token for each square of 28 pixels, and scale down an image that would take more than
// 4,784. Older ones take no more.
static std::size_t size_as_text(const ImageBlock& image) {
    const auto [width, height] = size_of_encoded_image(image.data);
    if (width == 0 || height == 0) return image_bytes;
    const std::uint64_t squares = ((width + std::uint64_t{27}) / 28) * ((height + std::uint64_t{27}) / 28);
    return 4 * static_cast<std::size_t>(std::min<std::uint64_t>(squares, 4784));
}

// The tokens of a file go by its pages or pixels, so the length of its base64 says little.
static std::size_t opaque_size(const Json& json) {
    if (!json.is_structured()) return json_size(json);
    if (string_at(json, "type") == "base64") return image_bytes;
    std::size_t size = 2;
    for (const Json& inner : json) size += 8 + opaque_size(inner);
    return size;
}

std::size_t block_size(const Block& block) {
    if (const auto* text = block.get_if<TextBlock>()) return text->text.size();
    if (const auto* call = block.get_if<ToolUseBlock>())
        return call->id.size() + call->name.size() + json_size(call->input);
    if (const auto* result = block.get_if<ToolResultBlock>()) {
        std::size_t size = result->tool_use_id.size() + result->content.size();
        for (const ImageBlock& image : result->images) size += size_as_text(image);
        return size;
    }
    if (const auto* image = block.get_if<ImageBlock>()) return size_as_text(*image);
    const auto* opaque = block.get_if<OpaqueBlock>();
    return opaque ? opaque_size(opaque->json) : image_bytes;
}

static constexpr std::string_view file_tag = "<file name=";
static constexpr std::string_view end_of_file_tag = "</file>";

std::string tag_as_file(const std::string& name, const std::string& text) {
    const char* last_newline = ends_with(text, "\n") ? "" : "\n";
    return concat(file_tag, dump_json(name), ">\n", text, last_newline, end_of_file_tag);
}

std::optional<std::string> name_of_tagged_file(std::string_view text) {
    if (!starts_with(text, file_tag) || !ends_with(text, end_of_file_tag)) return std::nullopt;
    text.remove_prefix(file_tag.size());
    const Json name = parse_json_or_null(text.substr(0, text.find(">\n")));
    if (!name.is_string()) return std::nullopt;
    return name.get<std::string>();
}

std::string_view opaque_type(const Block& block) {
    const auto* opaque = block.get_if<OpaqueBlock>();
    return opaque ? string_at(opaque->json, "type") : "";
}

bool has_image(const Block& block) {
    const auto* result = block.get_if<ToolResultBlock>();
    return result ? !result->images.empty() : block.get_if<ImageBlock>() != nullptr;
}

bool is_attachment(const Block& block) {
    return has_image(block) || (block.get_if<OpaqueBlock>() && !is_thinking(block));
}

bool is_thinking(const Block& block) {
    return is_one_of(opaque_type(block), {"thinking", "redacted_thinking"});
}

bool is_signed_thinking(const Block& block) {
    const char* proof = opaque_type(block) == "thinking" ? "signature" : "data";
    return is_thinking(block) && !string_at(block.get_if<OpaqueBlock>()->json, proof).empty();
}

static void drop_blocks_and_usage(Message& message, bool (*goes)(const Block&)) {
    auto& blocks = message.content;
    remove_where(blocks, goes);
    message.usage = {};
    message.context_tokens = 0;
}

void outdate(Message& message) {
    drop_blocks_and_usage(message, is_signed_thinking);
    message.view = nullptr;
}

void drop_thinking(Message& message) { drop_blocks_and_usage(message, is_thinking); }

bool is_server_call(const Block& block) { return ends_with(opaque_type(block), "_tool_use"); }

bool is_paused(const Message& message) {
    return is_one_of(message.stop_reason, {"pause_turn", "compaction"});
}

bool is_cut_off(const Message& message) {
    return is_one_of(message.stop_reason, {"max_tokens", "model_context_window_exceeded"});
}

bool is_loaded_on_demand(const ToolSchema& tool) { return member(tool.extra, "defer_loading") == true; }

std::string what_cut_off(const Message& message) {
    const bool only_thinks = !message.content.empty() && all_of(message.content, is_thinking);
    return concat(
        message.stop_reason == "max_tokens" ? "max_tokens" : "the end of the context window",
        only_thinks ? ", as thinking used up all of it; allow more tokens, or ask for less effort" : "");
}

}  // namespace mini_agent::detail
