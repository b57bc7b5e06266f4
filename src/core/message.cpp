// The members of Error, Usage and Message.
#include "core/message.hpp"

#include "core/blocks.hpp"
#include "core/failure.hpp"
#include "core/json.hpp"

namespace mini_agent {

std::string to_string(const Error& error) {
    detail::Strings facts;
    if (error.status != 0) facts.push_back(detail::concat("HTTP ", error.status));
    if (!error.type.empty()) facts.push_back(error.type);
    if (!error.request_id.empty()) facts.push_back("request " + error.request_id);
    std::string line = error.message;
    if (!facts.empty()) line += detail::concat(" (", detail::join_with(facts, ", "), ")");
    if (!error.hint.empty()) line += "; " + error.hint;
    return line;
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
    detail::add_reply_facts(json, *this);
    return json;
}

Result<Message> Message::from_json(Json json) {
    using namespace detail;
    return guarded([&] {
        const std::string name = take_string(json, "role");
        if (name != "user" && name != "assistant")
            reject(R"(A message needs the role "user" or "assistant")");
        Json blocks = take(json, "content");
        if (blocks.is_null() || !is_readable_content(blocks))
            reject("A message's content must be a string, or blocks as the API has them");
        Message message{name == "user" ? Role::user : Role::assistant, blocks_from_json(std::move(blocks)),
                        take_string(json, "id")};
        if (const Json& time = member(json, "timestamp"); time.is_number())
            message.timestamp = time.get<double>();
        message.author = author_named(string_at(json, "author"));
        message.model = take_string(json, "model");
        message.stop_details = take_string(json, "stop_details");
        message.stop_category = take_string(json, "stop_category");
        take_reply_facts(message, json);
        return message;
    });
}

}  // namespace mini_agent
