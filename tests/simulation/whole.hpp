// The rule of recovery: a healthy server is sent the whole conversation. What that is, is read from the lines
// of the store, and not asked of the library.
#pragma once

#include "server.hpp"

// The texts, calls, results, images and thinking in the blocks, each as a string.
inline void add_pieces(Strings& pieces, const Json& content, bool with_thinking) {
    if (content.is_string()) return pieces.push_back(content);
    for (const Json& block : content) {
        const std::string type = block["type"];
        if (type == "text") pieces.push_back(block["text"]);
        if (type == "image") pieces.push_back(block["source"]["data"]);
        if (type == "tool_use") pieces.push_back(block["input"].dump());
        if (type == "tool_result") add_pieces(pieces, block["content"], false);
        if (type == "thinking" && with_thinking) pieces.push_back(block.dump());
    }
}

inline void require_whole_conversation(const Strings& lines, const Json& request) {
    std::vector<Json> entries;
    for (const std::string& line : lines) {
        Json entry = Json::parse(line);
        if (entry["type"] != "meta") {
            entries.push_back(std::move(entry));
        } else if (entry["data"]["type"] == "compaction") {
            const auto is_kept = [&](const Json& e) { return e["id"] == entry["data"]["first_kept_id"]; };
            entries.erase(entries.begin(), std::find_if(entries.begin(), entries.end(), is_kept));
            for (Json& kept : entries) kept["data"]["view"] = "outdated";
        }
    }
    Strings wanted, sent;
    for (const Json& entry : entries) {
        // Thinking goes back under its own view alone, and never as the end of a reply.
        const Json& content = entry["data"]["content"];
        const bool with_thinking = !entry["data"].contains("view") && content.size() > 1;
        add_pieces(wanted, content, with_thinking);
    }
    for (const Json& message : request["messages"]) add_pieces(sent, message["content"], true);
    auto next = sent.begin();
    for (const std::string& piece : wanted) {
        next = std::find(next, sent.end(), piece);
        require(next++ != sent.end(), "a healthy server is not sent: " + piece.substr(0, 60));
    }
}
