// The blocks of an editor's prompt as ours.
#pragma once

#include <cctype>

#include "rpc.hpp"

namespace acp {

// The path of a local file's URI. Any other stays as it is.
inline std::string name_in(const std::string& uri) {
    if (uri.rfind("file:///", 0) != 0) return uri;
    const auto is_hex = [&](std::size_t at) {
        return at < uri.size() && std::isxdigit(static_cast<unsigned char>(uri[at])) != 0;
    };
    std::string path;
    for (std::size_t at = 7; at < uri.size(); ++at) {
        const bool is_escape = uri[at] == '%' && is_hex(at + 1) && is_hex(at + 2);
        path += is_escape ? static_cast<char>(std::stoi(uri.substr(at + 1, 2), nullptr, 16)) : uri[at];
        at += is_escape ? 2 : 0;
    }
    const bool has_drive = path.size() > 2 && path[2] == ':';
    return path.substr(has_drive ? 1 : 0);
}

inline std::string from_base64(const std::string& text) {
    constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string bytes;
    std::size_t group = 0, bits = 0;
    for (const char c : text) {
        if (c == '=' || c == '\n' || c == '\r') continue;
        if (digits.find(c) == std::string_view::npos)
            throw Refusal(bad_params, "A blob or an image is not in base64");
        group = group << 6 | digits.find(c);
        bits += 6;
        if (bits >= 8) bytes += static_cast<char>(group >> (bits -= 8));
    }
    return bytes;
}

inline ma::Block attached(const std::string& name, std::string bytes) {
    const ma::Result<ma::Block> block = ma::attachment(name, std::move(bytes));
    if (!block) throw Refusal(bad_params, block.error().message);
    return *block;
}

inline ma::Block block_from(const Json& block) {
    const std::string type = text_at(block, "type");
    if (type == "text") return ma::TextBlock{text_at(block, "text")};
    if (type == "image") return attached("The image", from_base64(text_at(block, "data")));
    if (type == "resource_link")
        return ma::TextBlock{" [" + text_at(block, "name") + "](" + name_in(text_at(block, "uri")) + ") "};
    if (type != "resource") throw Refusal(bad_params, "A prompt cannot have a block of the type " + type);
    const Json& resource = field(block, "resource");
    return attached(name_in(text_at(resource, "uri")), resource.contains("blob")
                                                           ? from_base64(text_at(resource, "blob"))
                                                           : text_at(resource, "text"));
}

inline std::vector<ma::Block> prompt_from(const Json& blocks) {
    if (!blocks.is_array()) throw Refusal(bad_params, "\"prompt\" must be an array");
    std::vector<ma::Block> prompt;
    for (const Json& block : blocks) prompt.push_back(block_from(block));
    return prompt;
}

}  // namespace acp
