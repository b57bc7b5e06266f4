// The blocks of an editor's prompt as ours.
#pragma once

#include <cctype>

#include "rpc.hpp"

namespace acp {

// The path of a local file's URI. Any other stays as it is.
inline std::string name_in(const std::string& uri) {
    if (!starts_with(uri, "file:///")) return uri;
    const auto is_hex = [&](std::size_t at) {
        return at < uri.size() && std::isxdigit(static_cast<unsigned char>(uri[at])) != 0;
    };
    std::string path;
    for (std::size_t at = std::string_view("file://").size(); at < uri.size(); ++at) {
        if (uri[at] == '%' && is_hex(at + 1) && is_hex(at + 2)) {
            path += static_cast<char>(std::stoi(uri.substr(at + 1, 2), nullptr, 16));
            at += 2;
        } else {
            path += uri[at];
        }
    }
    const bool has_drive = path.size() > 2 && path[2] == ':';
    return has_drive ? path.substr(1) : path;
}

inline std::string from_base64(const std::string& text) {
    constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string bytes;
    std::size_t group = 0;
    std::size_t bits = 0;
    for (const char c : text) {
        if (c == '=' || c == '\n' || c == '\r') continue;
        const std::size_t digit = digits.find(c);
        if (digit == std::string_view::npos)
            throw RpcError(bad_params, "A blob or an image is not in base64");
        group = group << 6 | digit;
        bits += 6;
        if (bits < 8) continue;
        bits -= 8;
        bytes += static_cast<char>(group >> bits);
    }
    return bytes;
}

inline ma::Block attached(const std::string& name, std::string bytes) {
    const ma::Result<ma::Block> block = ma::attachment(name, std::move(bytes));
    if (!block) throw RpcError(bad_params, block.error().message);
    return *block;
}

inline ma::Block block_from_resource(const Json& resource) {
    const std::string name = name_in(required_string(resource, "uri"));
    if (resource.contains("blob")) return attached(name, from_base64(required_string(resource, "blob")));
    return attached(name, required_string(resource, "text"));
}

inline ma::Block block_from(const Json& block) {
    const std::string type = required_string(block, "type");
    if (type == "text") return ma::TextBlock{required_string(block, "text")};
    if (type == "image") return attached("The image", from_base64(required_string(block, "data")));
    if (type == "resource") return block_from_resource(field(block, "resource"));
    if (type != "resource_link")
        throw RpcError(bad_params, "A prompt cannot have a block of the type " + type);
    const std::string target = name_in(required_string(block, "uri"));
    return ma::TextBlock{" [" + required_string(block, "name") + "](" + target + ") "};
}

inline std::vector<ma::Block> prompt_from(const Json& blocks) {
    if (!blocks.is_array()) throw RpcError(bad_params, "\"prompt\" must be an array");
    std::vector<ma::Block> prompt;
    bool has_content = false;
    for (const Json& block : blocks) {
        prompt.push_back(block_from(block));
        const auto* text = prompt.back().get_if<ma::TextBlock>();
        if (!text || !is_blank(text->text)) has_content = true;
    }
    if (!has_content) throw RpcError(bad_params, "The prompt is empty");
    return prompt;
}

}  // namespace acp
