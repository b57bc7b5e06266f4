#include "anthropic/repair.hpp"

#include <unordered_map>
#include <unordered_set>

#include "core/base64.hpp"
#include "core/blocks.hpp"
#include "core/image.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

static std::string legal_name(std::string_view name) {
    std::string legal(name.empty() ? "unnamed" : name.substr(0, 128));
    std::replace_if(
        legal.begin(), legal.end(), [](char c) { return !is_name_char(c); }, '_');
    return legal;
}

static bool may_send(const Block& block, Role role) {
    if (const auto* text = block.get_if<TextBlock>()) return !is_blank(text->text);
    if (block.get_if<ToolUseBlock>()) return role == Role::assistant;
    const auto* opaque = block.get_if<OpaqueBlock>();
    if (!opaque) return role == Role::user && (block.get_if<ImageBlock>() || block.get_if<ToolResultBlock>());
    if (!is_thinking(block)) return !opaque_type(block).empty();
    const char* proof = opaque_type(block) == "thinking" ? "signature" : "data";
    return role == Role::assistant && !string_at(opaque->json, proof).empty();
}

// The API's own tools come in pairs of opaque blocks: "server_tool_use" with an id, and a result that names
// it. An abort or a summary can leave half a pair. Only the newest reply may have a call that is still to
// run.
static std::unordered_set<const Block*> unpaired_server_blocks(const std::vector<Message>& messages) {
    std::unordered_set<const Block*> unpaired;
    std::unordered_map<std::string_view, const Block*> open;
    for (const Message& message : messages) {
        for (const Block& block : message.content) {
            if (const auto* opaque = block.get_if<OpaqueBlock>()) {
                const std::string_view answers = string_at(opaque->json, "tool_use_id");
                if (!answers.empty() && open.erase(answers) == 0) unpaired.insert(&block);
                if (ends_with(opaque_type(block), "_tool_use")) open[string_at(opaque->json, "id")] = &block;
            } else if (message.role == Role::user && !block.get_if<ToolResultBlock>()) {
                for (const auto& [id, call] : open) unpaired.insert(call);
                open.clear();
            }
        }
    }
    if (!messages.empty() && messages.back().role == Role::assistant && !is_paused(messages.back())) {
        for (const auto& [id, call] : open) unpaired.insert(call);
    }
    return unpaired;
}

class Repair {
public:
    std::vector<Part> run(const std::vector<Message>& messages) {
        const auto unpaired = unpaired_server_blocks(messages);
        for (const Message& message : messages) {
            std::vector<const Block*> blocks;
            for (const Block& block : message.content) {
                if (may_send(block, message.role) && unpaired.count(&block) == 0) blocks.push_back(&block);
            }
            while (!blocks.empty() && is_thinking(*blocks.back())) blocks.pop_back();
            for (const Block* block : blocks) {
                message.role == Role::user ? add_from_user(*block) : add_from_assistant(*block);
            }
        }
        const bool paused = !messages.empty() && is_paused(messages.back());
        if (!paused || parts_.empty() || user_has_spoken_ || !calls_.empty()) close_user_turn();
        return std::move(parts_);
    }

private:
    struct Call {
        std::string_view original_id;
        Part result;
    };

    void add_from_user(const Block& block) {
        const auto* result = block.get_if<ToolResultBlock>();
        if (!result) {
            rest_.push_back({Role::user, &block, ""});
        } else {
            const auto call = std::find_if(calls_.begin(), calls_.end(), [&](const Call& candidate) {
                return !candidate.result.block && candidate.original_id == result->tool_use_id;
            });
            if (call == calls_.end()) return;
            call->result.block = &block;
        }
        user_has_spoken_ = true;
    }

    void add_from_assistant(const Block& block) {
        if (user_has_spoken_ || parts_.empty()) close_user_turn();
        parts_.push_back({Role::assistant, &block, ""});
        if (const auto* call = block.get_if<ToolUseBlock>()) {
            parts_.back().id = unique_id(call->id);
            calls_.push_back({call->id, {Role::user, nullptr, parts_.back().id}});
        }
    }

    void close_user_turn() {
        if (calls_.empty() && rest_.empty()) parts_.push_back({Role::user, nullptr, ""});
        for (Call& call : calls_) parts_.push_back(std::move(call.result));
        parts_.insert(parts_.end(), rest_.begin(), rest_.end());
        calls_.clear();
        rest_.clear();
        user_has_spoken_ = false;
    }

    std::string unique_id(std::string_view wanted) {
        std::string base = legal_name(wanted);
        std::size_t& uses = id_uses_[base];
        if (++uses == 1) return base;
        while (true) {
            std::string id = base + "_" + std::to_string(uses);
            if (id_uses_.emplace(id, 1).second) return id;
            ++uses;
        }
    }

    std::vector<Part> parts_;
    std::vector<Call> calls_;  // of the open assistant turn
    std::vector<Part> rest_;   // of the open user turn, other than results
    bool user_has_spoken_ = false;
    std::unordered_map<std::string, std::size_t> id_uses_;
};

std::vector<Part> repair_history(const std::vector<Message>& messages) { return Repair().run(messages); }

static Json text_json(std::string_view text) {
    return make_object("type", "text", "text", std::string(text));
}

static Json image_json(const ImageBlock& image) {
    const std::string_view type = image_media_type(decode_base64_start(image.data));
    if (type.empty()) return text_json("[An image is left out: it is no PNG, JPEG, GIF or WebP in base64.]");
    if (image.data.size() > max_image_base64) return text_json("[An image is left out: it is over 5 MB.]");
    return block_to_json(ImageBlock{image.data, std::string(type)});
}

static Json result_json(const std::string& id, const ToolResultBlock& result) {
    Json json = make_object("type", "tool_result", "tool_use_id", id);
    const bool blank = is_blank(result.content);
    if (result.is_error) {
        json["is_error"] = true;
        json["content"] = blank ? "The tool failed and gave no reason." : result.content;
    } else if (!result.images.empty()) {
        Json& content = json["content"];
        if (!blank) content.push_back(text_json(result.content));
        for (const ImageBlock& image : result.images) content.push_back(image_json(image));
    } else if (!blank) {
        json["content"] = result.content;
    }
    return json;
}

Json part_to_json(const Part& part) {
    if (!part.block) {
        return part.id.empty() ? text_json(continue_prompt)
                               : result_json(part.id, {"", unknown_outcome, true});
    }
    const Block& block = *part.block;
    if (const auto* image = block.get_if<ImageBlock>()) return image_json(*image);
    if (const auto* result = block.get_if<ToolResultBlock>()) return result_json(part.id, *result);
    if (const auto* call = block.get_if<ToolUseBlock>()) {
        return make_object("type", "tool_use", "id", part.id, "name", legal_name(call->name), "input",
                           call->input.is_object() ? call->input : Json::object());
    }
    Json json = block_to_json(block);
    json.erase("cache_control");
    if (part.role == Role::user && block.get_if<TextBlock>()) json.erase("citations");
    return json;
}

}  // namespace mini_agent::detail
