#include "agent/reduce.hpp"

#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

static bool drop_images_of(Block& block) {
    const std::string note = "[An image is left out, as the server would not take it.]";
    const auto* result = block.get_if<ToolResultBlock>();
    if (result && !result->images.empty()) {
        block = ToolResultBlock{
            result->tool_use_id, result->content + "\n" + note, result->is_error, {}, result->details};
    } else if (block.get_if<ImageBlock>()) {
        block = TextBlock{note};
    } else {
        return false;
    }
    return true;
}

bool drop_images(std::vector<Message>& messages) {
    bool dropped = false;
    for (Message& message : messages) {
        for (Block& block : message.content) dropped |= drop_images_of(block);
    }
    return dropped;
}

static void shorten_block(Block& block, std::size_t limit) {
    drop_images_of(block);
    if (const auto* result = block.get_if<ToolResultBlock>()) {
        block = ToolResultBlock{
            result->tool_use_id, shorten(result->content, limit), result->is_error, {}, result->details};
    } else if (const auto* call = block.get_if<ToolUseBlock>()) {
        block = ToolUseBlock{call->id, call->name,
                             make_object("shortened_input", shorten(dump_json(call->input), limit))};
    } else if (const auto* text = block.get_if<TextBlock>()) {
        block = TextBlock{shorten(text->text, limit)};
    } else {
        block = TextBlock{""};  // an opaque block cannot be cut, and blank text is not sent
    }
}

bool shorten_largest(std::vector<Message>& messages) {
    std::vector<Block*> candidates;
    std::size_t largest = 0;
    std::size_t total = 0;
    std::size_t prompt = 0;  // the user's to shorten
    for (Message& message : messages) {
        for (Block& block : message.content) {
            const std::size_t size = block_size(block);
            if (&message == &messages.back() && message.role == Role::user &&
                !block.get_if<ToolResultBlock>()) {
                prompt += size;
                continue;
            }
            candidates.push_back(&block);
            largest = std::max(largest, size);
            total += size;
        }
    }
    if (largest < 300 || prompt > total) return false;
    for (Block* block : candidates) {
        if (block_size(*block) > largest / 2) shorten_block(*block, largest / 3);
    }
    return true;
}

}  // namespace mini_agent::detail
