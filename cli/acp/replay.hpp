// Shows the editor a saved conversation: all that the user and the model have said on its branch, also what
// has been summarised.
#pragma once

#include <deque>

#include "../sessions/history.hpp"
#include "call_view.hpp"

namespace acp {

class Replay {
public:
    static void show(const ma::Session& session, Editor& editor, EditorFiles& files,
                     const ma::CancelToken& cancel) {
        Replay replay(editor, files);
        for (const std::string& id : ids_on_branch(session)) {
            if (cancel.cancelled()) return;
            const ma::Result<ma::SessionEntry> entry = session.entry(id);
            if (entry && field(entry->data, "copy") != true) replay.show_message(entry->message);
        }
        replay.fail_open_calls();
    }

private:
    struct OpenCall {
        std::string id;
        Json diff;
    };

    Replay(Editor& editor, EditorFiles& files) : editor_(editor), files_(files) {}

    // From the root to the leaf.
    static std::deque<std::string> ids_on_branch(const ma::Session& session) {
        const std::vector<ma::TreeNode> nodes = session.tree();
        const std::string leaf = session.leaf();
        std::optional<std::size_t> at;
        for (std::size_t i = 0; i < nodes.size(); ++i) {
            if (nodes[i].id == leaf) at = i;
        }
        std::deque<std::string> ids;
        for (; at; at = nodes[*at].parent) ids.push_front(nodes[*at].id);
        return ids;
    }

    void show_message(const ma::Message& message) {
        const bool is_reply = message.role == ma::Role::assistant;
        if (is_reply) fail_open_calls();
        for (const ma::Block& block : message.content) {
            if (is_reply) {
                show_part_of_reply(block, message.id);
            } else if (const auto* result = block.get_if<ma::ToolResultBlock>()) {
                show_result(*result);
            } else if (is_from_user(message)) {
                show_part_of_prompt(block, message.id);
            }
        }
    }

    void show_part_of_prompt(const ma::Block& block, const std::string& id) {
        const auto* opaque = block.get_if<ma::OpaqueBlock>();
        Json content;
        if (const auto* text = block.get_if<ma::TextBlock>()) {
            content = text_block(text->text);
        } else if (const auto* image = block.get_if<ma::ImageBlock>()) {
            content = {{"type", "image"}, {"mimeType", image->media_type}, {"data", image->data}};
        } else if (opaque && field(opaque->json, "type") == "document") {
            content = text_block("[Document] " + string_field(opaque->json, "title"));
        }
        if (!content.is_null()) editor_.chunk("user_message_chunk", content, id);
    }

    void show_part_of_reply(const ma::Block& block, const std::string& id) {
        if (const auto* text = block.get_if<ma::TextBlock>()) {
            editor_.chunk("agent_message_chunk", text_block(text->text), id);
        } else if (const auto* opaque = block.get_if<ma::OpaqueBlock>()) {
            const std::string thought = string_field(opaque->json, "thinking");
            if (!thought.empty()) editor_.chunk("agent_thought_chunk", text_block(thought), id);
        } else if (const auto* call = block.get_if<ma::ToolUseBlock>()) {
            open_calls_.push_back({editor_.new_id(), saved_diff(*call)});
            editor_.update("tool_call", view_of_call(open_calls_.back().id, *call, files_));
        }
    }

    // The session has only the part of a file that a call has named.
    Json saved_diff(const ma::ToolUseBlock& call) {
        const Json& after = field(call.input, call.name == "edit" ? "new_text" : "content");
        const Json& before = field(call.input, "old_text");
        const std::string path = string_field(call.input, "path");
        if (!after.is_string() || path.empty()) return nullptr;
        return diff_content(files_.resolve(path), before.is_string() ? before : Json(), after, files_);
    }

    void show_result(const ma::ToolResultBlock& result) {
        if (open_calls_.empty()) return;
        const OpenCall& call = open_calls_.front();
        // A diff without old text would mean a new file.
        const bool has_replaced_file = field(result.details, "created") == false;
        editor_.update("tool_call_update",
                       view_of_result(call.id, result, has_replaced_file ? Json() : call.diff));
        open_calls_.pop_front();
    }

    void fail_open_calls() {
        for (const OpenCall& call : std::exchange(open_calls_, {}))
            editor_.update("tool_call_update", view_of_failure(call.id, "The call was interrupted."));
    }

    Editor& editor_;
    EditorFiles& files_;
    std::deque<OpenCall> open_calls_;  // whose results are to come
};

}  // namespace acp
