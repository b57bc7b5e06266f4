// Messages as plain text.
#pragma once

#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/message.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

struct TranscriptPiece {
    const char* label;
    std::string text;
    std::size_t weight;
};

static void add_pieces(std::vector<TranscriptPiece>& pieces, const Message& message) {
    const bool from_user = message.role == Role::user;
    for (const Block& block : message.content) {
        if (const auto* text = block.get_if<TextBlock>()) {
            pieces.push_back({from_user ? "[User] " : "[Assistant] ", text->text, from_user ? 64U : 2U});
        } else if (const auto* call = block.get_if<ToolUseBlock>()) {
            pieces.push_back({"[Call] ", concat(call->name, " ", dump_json(call->input)), 1});
        } else if (const auto* result = block.get_if<ToolResultBlock>()) {
            pieces.push_back({result->is_error ? "[Error] " : "[Result] ", result->content, 1});
        } else if (block.get_if<ImageBlock>()) {
            pieces.push_back({"[Image]", "", 1});
        } else if (opaque_type(block) == "document") {
            pieces.push_back(
                {"[Document] ", std::string(string_at(block.get_if<OpaqueBlock>()->json, "title")), 1});
        }
    }
}

// The messages as text of about `budget` bytes at most. The longest pieces give way first, and
// the user's words last.
inline std::string transcript(const Messages& messages, std::size_t budget = SIZE_MAX / 64) {
    std::vector<TranscriptPiece> pieces;
    for (const Message& message : messages) add_pieces(pieces, message);
    const auto size_at = [&](std::size_t cap) {
        constexpr std::size_t label_and_notice = 48;
        std::size_t size = 0;
        for (const auto& piece : pieces)
            size += std::min(piece.text.size(), cap * piece.weight) + label_and_notice;
        return size;
    };
    std::size_t cap = budget;
    while (cap > 100 && size_at(cap) > budget) cap -= cap / 8;
    std::string text;
    for (const auto& piece : pieces)
        text += concat(piece.label, shorten(piece.text, cap * piece.weight), "\n\n");
    return shorten(text, budget);
}

}  // namespace mini_agent::detail
