// Makes any history one that the API takes.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "core/base64.hpp"
#include "core/blocks.hpp"
#include "core/image.hpp"
#include "core/json.hpp"
#include "core/message.hpp"
#include "core/open_calls.hpp"
#include "core/shared.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// One block of a request. Neighbours of one role form a turn.
struct Part {
    Role role;
    const Block* block;                           // in the history; null if the repair supplies it
    std::string_view id{};                        // the call's id as it is sent, for a call or a result
    std::shared_ptr<const std::string> new_id{};  // holds that, if it is not the call's own
    std::string_view toolset_name{};              // for a result, that of its call
};

// What follows results gets a message of its own, as llama.cpp would move it in front of them.
inline bool share_a_message(const Part& first, const Part& next) {
    return first.role == next.role && (first.role == Role::assistant || first.id.empty() == next.id.empty());
}

static bool may_send(const Block& block, Role role, bool takes_unsigned) {
    if (const auto* text = block.get_if<TextBlock>()) return !is_blank(text->text);
    if (block.get_if<ToolUseBlock>()) return role == Role::assistant;
    const auto* opaque = block.get_if<OpaqueBlock>();
    if (!opaque) return role == Role::user && (block.get_if<ImageBlock>() || block.get_if<ToolResultBlock>());
    if (!is_thinking(block)) return !opaque_type(block).empty();
    return role == Role::assistant && (takes_unsigned || is_signed_thinking(block));
}

// The API's own tools come in pairs of opaque blocks: "server_tool_use" with an id, and a result that names
// it. An abort or a summary can leave half a pair. Only the newest reply may have a call that is still to
// run.
static std::set<const void*> unpaired_server_blocks(const Messages& messages) {
    std::set<const void*> unpaired;
    std::map<std::string_view, const Block*> open;
    for (const Message& message : messages) {
        for (const Block& block : message.content) {
            if (const auto* opaque = block.get_if<OpaqueBlock>()) {
                const std::string_view answers = string_at(opaque->json, "tool_use_id");
                if (!answers.empty() && open.erase(answers) == 0) unpaired.insert(&block);
                if (is_server_call(block)) open[string_at(opaque->json, "id")] = &block;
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
    std::vector<Part> run(const Messages& messages, std::string_view model) {
        const auto unpaired = unpaired_server_blocks(messages);
        parts_.reserve(2 * messages.size());
        id_uses_.reserve(messages.size());
        std::vector<const Block*> blocks;
        for (const Message& message : messages) {
            const std::string& writer =
                message.requested_model.empty() ? message.model : message.requested_model;
            const bool takes_unsigned = !model.empty() && writer == model;
            blocks.clear();
            for (const Block& block : message.content) {
                if (may_send(block, message.role, takes_unsigned) && unpaired.count(&block) == 0)
                    blocks.push_back(&block);
            }
            while (!blocks.empty() && is_thinking(*blocks.back())) blocks.pop_back();
            for (const Block* block : blocks) {
                if (message.role == Role::user) {
                    add_from_user(*block);
                } else {
                    add_from_assistant(*block);
                }
            }
        }
        const bool paused = !messages.empty() && is_paused(messages.back());
        const bool ends_with_reply = !parts_.empty() && !user_has_spoken_ && call_ids_.empty();
        if (!paused || !ends_with_reply) close_user_turn();
        return std::move(parts_);
    }

private:
    void add_from_user(const Block& block) {
        if (!block.get_if<ToolResultBlock>()) {
            rest_.push_back({Role::user, &block});
        } else if (!calls_.answer(block)) {
            return;
        }
        user_has_spoken_ = true;
    }

    void add_from_assistant(const Block& block) {
        if (user_has_spoken_ || parts_.empty()) close_user_turn();
        parts_.push_back({Role::assistant, &block});
        if (const auto* call = block.get_if<ToolUseBlock>()) {
            give_id(parts_.back(), call->id);
            calls_.add(*call);
            call_ids_.push_back(parts_.back().id);
        }
    }

    void close_user_turn() {
        if (call_ids_.empty() && rest_.empty()) parts_.push_back({Role::user, nullptr});
        for (std::size_t i = 0; i < call_ids_.size(); ++i) {
            const auto& [call, result] = calls_.pairs()[i];
            parts_.push_back({Role::user, result, call_ids_[i], nullptr, call->toolset_name});
        }
        parts_.insert(parts_.end(), rest_.begin(), rest_.end());
        calls_.clear();
        call_ids_.clear();
        rest_.clear();
        user_has_spoken_ = false;
    }

    // This runs for every call of the history at each turn, so the usual id is not copied.
    void give_id(Part& part, std::string_view wanted) {
        const auto rename = [&](std::string id) {
            part.new_id = new_shared<const std::string>(std::move(id));
            part.id = *part.new_id;
        };
        part.id = wanted;
        const bool has_legal_length = !wanted.empty() && wanted.size() <= 128;
        const bool has_legal_letters = all_of(wanted, [](char c) { return is_name_char(c); });
        if (!has_legal_length || !has_legal_letters) rename(legal_name(wanted));
        const auto base = id_uses_.try_emplace(part.id, 1);
        if (base.second) return;
        const std::string_view name = base.first->first;
        std::size_t& uses = base.first->second;
        do {
            ++uses;
            rename(concat(name, "_", uses));
        } while (!id_uses_.try_emplace(part.id, 1).second);
    }

    std::vector<Part> parts_;
    OpenCalls calls_;                         // of the open assistant turn
    std::vector<std::string_view> call_ids_;  // theirs, as they are sent
    std::vector<Part> rest_;                  // of the open user turn, other than results
    bool user_has_spoken_ = false;
    std::unordered_map<std::string_view, std::size_t> id_uses_;
};

// The result begins and ends with a user turn, unless the last reply is paused. Each call has a legal, unique
// id and one result at the start of the next turn. Adding messages to a history that ends with a user turn
// leaves its parts as they are, which the prompt cache and thinking signatures depend on.
// Thinking without a signature is kept only if `model` wrote it, so "" drops all of that.
inline std::vector<Part> repair_history(const Messages& messages, std::string_view model) {
    return Repair().run(messages, model);
}

static Json image_json(const ImageBlock& image) {
    const std::string_view type = image_media_type(decode_base64(image.data.substr(0, 16)));
    if (type.empty())
        return text_to_json("[An image is left out: it is no PNG, JPEG, GIF or WebP in base64.]");
    if (image.data.size() > max_image_base64) return text_to_json("[An image is left out: it is over 5 MB.]");
    return block_to_json(ImageBlock{image.data, std::string(type)});
}

// The API takes no blank text, and in an error it wants text and nothing else.
static Json mended_result(std::string_view id, const Block& block) {
    const ToolResultBlock& result = *block.get_if<ToolResultBlock>();
    Json json = block_to_json(block);
    json["tool_use_id"] = id;
    Json& content = json["content"];
    for (std::size_t i = 0; i < result.images.size(); ++i) {
        content[content.size() - result.images.size() + i] = image_json(result.images[i]);
    }
    const bool blank = is_blank(result.content);
    if (result.is_error) {
        content = blank ? "The tool failed and gave no reason." : result.content;
    } else {
        if (blank && result.images.empty()) json.erase("content");
        json.erase("is_error");
    }
    return json;
}

static Json result_part_to_json(const Part& part) {
    Json json = part.block ? mended_result(part.id, *part.block)
                           : block_to_json(unknown_outcome(std::string(part.id)));
    if (!part.toolset_name.empty()) json["toolset_name"] = part.toolset_name;
    return json;
}

// The part as it is sent, with what the API would reject inside a block mended.
inline Json part_to_json(const Part& part) {
    if (part.role == Role::user && !part.id.empty()) return result_part_to_json(part);
    if (!part.block) return text_to_json(continue_prompt);
    const Block& block = *part.block;
    if (const auto* image = block.get_if<ImageBlock>()) return image_json(*image);
    Json json = block_to_json(block);
    if (const auto* call = block.get_if<ToolUseBlock>()) {
        json["id"] = part.id;
        json["name"] = legal_name(call->name);
        if (!call->input.is_object()) json["input"] = Json::object();
    }
    json.erase("cache_control");
    if (part.role == Role::user && block.get_if<TextBlock>()) json.erase("citations");
    return json;
}

}  // namespace mini_agent::detail
