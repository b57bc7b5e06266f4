// The members of Error, Usage and Message.
#include "core/message.hpp"

#include "core/blocks.hpp"
#include "core/json.hpp"

namespace mini_agent {

std::string to_string(const Error& error) {
    std::string facts;
    const auto add = [&](const std::string& fact) { facts += (facts.empty() ? "" : ", ") + fact; };
    if (error.status != 0) add("HTTP " + std::to_string(error.status));
    if (!error.type.empty()) add(error.type);
    if (!error.request_id.empty()) add("request " + error.request_id);
    return error.message + (facts.empty() ? "" : " (" + facts + ")") +
           (error.hint.empty() ? "" : "; " + error.hint);
}

Usage& Usage::operator+=(const Usage& other) {
    input += other.input;
    output += other.output;
    cache_read += other.cache_read;
    cache_write += other.cache_write;
    return *this;
}

std::string Message::text() const {
    std::string joined;
    for (const TextBlock* block : detail::blocks_of<TextBlock>(*this)) joined += block->text;
    return joined;
}

Json Message::to_json() const {
    Json json = detail::message_to_json(*this);
    for (std::size_t i = 0; i < content.size(); ++i) {
        const auto* result = content[i].get_if<ToolResultBlock>();
        if (result && !result->details.is_null()) json["content"][i]["details"] = result->details;
    }
    if (!stop_details.empty()) json["stop_details"] = stop_details;
    if (!stop_category.empty()) json["stop_category"] = stop_category;
    if (context_tokens > 0) json["context_tokens"] = context_tokens;
    if (!container.empty()) json["container"] = container;
    if (!requested_model.empty()) json["requested_model"] = requested_model;
    if (!view.is_null()) json["view"] = view;
    return json;
}

Result<Message> Message::from_json(Json json) {
    const std::string role = detail::take_string(json, "role");
    if (role != "user" && role != "assistant") {
        return Error{ErrorKind::invalid_argument, R"(A message needs the role "user" or "assistant")"};
    }
    Json blocks = detail::take(json, "content");
    if (blocks.is_null() || !detail::is_readable_content(blocks)) {
        return Error{ErrorKind::invalid_argument,
                     "A message's content must be a string, or blocks as the API has them"};
    }
    Message message{role == "user" ? Role::user : Role::assistant,
                    detail::blocks_from_json(std::move(blocks))};
    message.id = detail::take_string(json, "id");
    if (const Json& time = detail::member(json, "timestamp"); time.is_number())
        message.timestamp = time.get<double>();
    message.stop_reason = detail::take_string(json, "stop_reason");
    message.stop_details = detail::take_string(json, "stop_details");
    message.model = detail::take_string(json, "model");
    detail::merge_usage(message.usage, detail::member(json, "usage"));
    message.container = detail::take_string(json, "container");
    message.requested_model = detail::take_string(json, "requested_model");
    message.author = detail::author_named(detail::string_at(json, "author"));
    message.stop_category = detail::take_string(json, "stop_category");
    message.context_tokens = detail::count_at(json, "context_tokens");
    message.view = detail::take(json, "view");
    return message;
}

}  // namespace mini_agent
