// What the editor is shown of a conversation, as it goes on or afterwards.
#pragma once

#include "../terminal/screen.hpp"
#include "editor_files.hpp"

namespace acp {

inline Json text_block(const std::string& text) { return {{"type", "text"}, {"text", text}}; }
inline Json text_content(const std::string& text) {
    return Json::array({{{"type", "content"}, {"content", text_block(text)}}});
}

class Updates {
public:
    Updates(Rpc& rpc, std::string session, std::shared_ptr<EditorFiles> files)
        : rpc_(rpc), session_(std::move(session)), files_(std::move(files)) {}

    void send(const char* kind, Json update) {
        update["sessionUpdate"] = kind;
        rpc_.notify("session/update", {{"sessionId", session_}, {"update", std::move(update)}});
    }

    void on_event(const ma::Event& event) {
        if (const auto* text = event.get_if<ma::TextDelta>()) {
            chunk("agent_message_chunk", text_block(text->text));
        } else if (const auto* thinking = event.get_if<ma::ThinkingDelta>()) {
            chunk("agent_thought_chunk", text_block(thinking->text));
        } else if (const auto* retry = event.get_if<ma::Retry>()) {
            note("[Retry] " + to_string(retry->error));
            // What has been shown cannot be taken back, so the next attempt is a message of its own.
            message_id_ = message_id_.substr(0, message_id_.rfind('+')) + "+" + std::to_string(++retries_);
        } else if (const auto* message = event.get_if<ma::MessageEvent>()) {
            follow(message->message);
        } else if (const auto* start = event.get_if<ma::ToolCallStart>()) {
            begin_call({start->id, start->name, start->input});
        } else if (const auto* output = event.get_if<ma::ToolOutput>()) {
            output_ = without_middle(output_ + output->text, 16384);
            send("tool_call_update", {{"toolCallId", call_id_}, {"content", text_content(output_)}});
        } else if (const auto* warning = event.get_if<ma::Warning>()) {
            warn(warning->message);
        }
    }

    // The current call as a question shows it. It keeps the diff for the call's end.
    Json with_diff(const Json& change) {
        Json call = {{"toolCallId", call_id_}};
        if (change.contains("new_text"))
            call["content"] = diff_ = diff_of(change["path"], change["old_text"], change["new_text"]);
        return call;
    }

    void end_call(const std::string& id, const std::string& output, bool failed, const Json& diff) {
        send("tool_call_update", {{"toolCallId", id},
                                  {"status", failed ? "failed" : "completed"},
                                  {"content", failed || diff.is_null() ? text_content(output) : diff}});
    }
    void end_call(const ma::ToolResult& result) { end_call(call_id_, result.output, result.is_error, diff_); }

    // All that the user and the model have said on this branch, also what has been summarised.
    void replay(const ma::Session& session) {
        const std::vector<ma::TreeNode> nodes = session.tree();
        const std::string leaf = session.leaf();
        std::vector<std::size_t> branch;
        for (std::size_t at = nodes.size(); at-- > 0;) {
            if (branch.empty() ? nodes[at].id == leaf : nodes[branch.back()].parent == at)
                branch.push_back(at);
        }
        for (auto at = branch.rbegin(); at != branch.rend(); ++at) {
            const ma::Result<ma::SessionEntry> entry = session.entry(nodes[*at].id);
            if (entry && !entry->message.content.empty()) replay(entry->message);
        }
        fail_open_calls();
    }

private:
    void chunk(const char* kind, const Json& content) {
        send(kind, {{"content", content}, {"messageId", message_id_}});
    }

    // A call's id is made from that of its reply, as the model's own may not be unique.
    void follow(const ma::Message& message) {
        message_id_ = "after-" + message.id;
        if (message.role == ma::Role::assistant) reply_id_ = message.id, calls_ = 0;
    }

    void begin_call(const ma::ToolUseBlock& call) {
        call_id_ = reply_id_ + "-" + std::to_string(++calls_);
        output_.clear();
        diff_ = nullptr;
        const std::map<std::string, const char*> kinds = {
            {"bash", "execute"}, {"read", "read"}, {"list_dir", "read"}, {"write", "edit"}, {"edit", "edit"}};
        const Json& path = field(call.input, "path");
        const Json& subject = call.name == "bash" ? field(call.input, "command") : path;
        const std::string shown = subject.is_string() ? spelled_out(subject.get<std::string>(), true) : "";
        // An editor may show only the first line of a title.
        const std::string title = shown.find('\n') == std::string::npos
                                      ? shown
                                      : Json(shown).dump(-1, ' ', false, Json::error_handler_t::replace);
        Json update = {{"toolCallId", call_id_},
                       {"title", call.name == "bash" && !title.empty() ? title : call.name + " " + title},
                       {"kind", kinds.count(call.name) != 0 ? kinds.at(call.name) : "other"},
                       {"status", "pending"},
                       {"rawInput", call.input}};
        if (path.is_string()) {
            Json place = {{"path", files_->editors_name(files_->resolve(path))}};
            if (const Json& line = field(call.input, "offset"); line.is_number_unsigned() && line < 1 << 30)
                place["line"] = line;
            update["locations"] = Json::array({place});
        }
        send("tool_call", std::move(update));
    }

    Json diff_of(const std::string& path, const Json& before, const Json& after) {
        return Json::array({{{"type", "diff"},
                             {"path", files_->editors_name(path)},
                             {"oldText", before},
                             {"newText", after}}});
    }

    // The session has only the part of a file that a call has named.
    Json saved_diff(const ma::ToolUseBlock& call) {
        const Json& after = field(call.input, call.name == "edit" ? "new_text" : "content");
        const Json& before = field(call.input, "old_text");
        if (!after.is_string() || !field(call.input, "path").is_string()) return nullptr;
        return diff_of(files_->resolve(call.input["path"]), before.is_string() ? before : Json(), after);
    }

    void replay(const ma::Message& message) {
        const bool is_reply = message.role == ma::Role::assistant;
        const bool is_users = message.author == ma::Author::user || message.author == ma::Author::steering;
        if (is_reply) fail_open_calls();
        follow(message);
        message_id_ = message.id;
        for (const ma::Block& block : message.content) {
            const auto* text = block.get_if<ma::TextBlock>();
            const auto* opaque = block.get_if<ma::OpaqueBlock>();
            if (text && (is_reply || is_users)) {
                chunk(is_reply ? "agent_message_chunk" : "user_message_chunk", text_block(text->text));
            } else if (const auto* image = block.get_if<ma::ImageBlock>()) {
                chunk("user_message_chunk",
                      {{"type", "image"}, {"mimeType", image->media_type}, {"data", image->data}});
            } else if (opaque && field(opaque->json, "thinking").is_string() &&
                       !opaque->json["thinking"].get_ref<const std::string&>().empty()) {
                chunk("agent_thought_chunk", text_block(opaque->json["thinking"]));
            } else if (opaque && field(opaque->json, "type") == "document") {
                chunk("user_message_chunk",
                      text_block("[Document] " + as_text(field(opaque->json, "title"))));
            } else if (const auto* call = block.get_if<ma::ToolUseBlock>()) {
                begin_call(*call);
                open_.emplace_back(call_id_, saved_diff(*call));
            } else if (const auto* result = block.get_if<ma::ToolResultBlock>(); result && !open_.empty()) {
                // A diff without old text would mean a new file.
                const bool has_replaced = field(result->details, "created") == false;
                end_call(open_.front().first, result->content, result->is_error,
                         has_replaced ? Json() : open_.front().second);
                open_.pop_front();
            }
        }
    }

    void fail_open_calls() {
        for (const auto& [id, diff] : std::exchange(open_, {}))
            end_call(id, "The call was interrupted.", true, diff);
    }

    Rpc& rpc_;
    const std::string session_;
    const std::shared_ptr<EditorFiles> files_;
    std::string message_id_, reply_id_, call_id_, output_;
    int calls_ = 0, retries_ = 0;
    Json diff_;
    std::deque<std::pair<std::string, Json>> open_;  // in a replay, the calls whose results are to come
};

}  // namespace acp
