// What the editor is shown of a run, as it goes on.
#pragma once

#include <deque>

#include "../text/retry.hpp"
#include "call_view.hpp"

namespace acp {

class LiveView {
public:
    LiveView(Editor& editor, EditorFiles& files) : editor_(editor), files_(files) {}

    void on_event(const ma::Event& event) {
        if (const auto* text = event.get_if<ma::TextDelta>()) {
            editor_.chunk("agent_message_chunk", text_block(text->text), message_id_);
        } else if (const auto* thinking = event.get_if<ma::ThinkingDelta>()) {
            editor_.chunk("agent_thought_chunk", text_block(thinking->text), message_id_);
        } else if (const auto* pending = event.get_if<ma::ToolCallPending>()) {
            announced_.push_back({editor_.new_id(), pending->name});
            editor_.update("tool_call", outline_of_call(announced_.back().id, pending->name));
        } else if (const auto* start = event.get_if<ma::ToolCallStart>()) {
            begin_call({start->id, start->name, start->input});
        } else if (const auto* output = event.get_if<ma::ToolOutput>()) {
            // An update replaces the content, so it repeats all so far.
            output_ = without_middle(output_ + output->text, 16384);
            editor_.update("tool_call_update",
                           {{"toolCallId", call_id_}, {"content", text_content(fenced(output_))}});
        } else if (const auto* retry = event.get_if<ma::Retry>()) {
            on_retry(*retry);
        } else if (const auto* warning = event.get_if<ma::Warning>()) {
            editor_.warn(warning->message);
        } else if (const auto* backup = event.get_if<ma::Backup>()) {
            editor_.inform("Keeping copies of " + std::to_string(backup->files) + " files for undo");
        } else if (event.get_if<ma::CompactionStart>()) {
            begin_summary();
        } else if (event.get_if<ma::Compaction>()) {
            end_summary("completed");
        } else if (event.get_if<ma::TurnStart>()) {
            begin_message();
        } else if (event.get_if<ma::MessageEvent>()) {
            end_summary("failed");  // the run has gone on without it
        } else if (const auto* end = event.get_if<ma::AgentEnd>()) {
            end_summary(end->reason == ma::EndReason::aborted ? "cancelled" : "failed");
            drop_announced_calls();
        }
    }

    // The call that has begun, as a question shows it. A diff stays when the call ends.
    Json view_of_question(const ma::ToolUseBlock& call, const Json& preview) {
        Json view = view_of_call(call_id_, call, files_);
        const Json content = content_of_question(call, preview, files_);
        if (!content.is_null()) view["content"] = content;
        if (call.name != "bash") diff_ = content;
        return view;
    }

    void show_running(const Json& question) {
        Json update = {{"toolCallId", call_id_}, {"status", "in_progress"}};
        if (question.contains("content")) update["content"] = question["content"];
        editor_.update("tool_call_update", std::move(update));
    }

    void end_call(const ma::ToolResult& result) {
        const ma::ToolResultBlock block{"", result.output, result.is_error, {}, result.details};
        editor_.update("tool_call_update", view_of_result(call_id_, block, diff_));
    }

private:
    // The ids are ours, as those of the model may be missing or repeated.
    struct AnnouncedCall {
        std::string id;
        std::string tool;
    };

    void begin_message() {
        drop_announced_calls();
        message_id_ = editor_.new_id();
    }

    void drop_announced_calls() {
        for (const AnnouncedCall& call : std::exchange(announced_, {}))
            editor_.update("tool_call_update",
                           view_of_failure(call.id, "The call did not run, as its reply broke off."));
    }

    void begin_call(const ma::ToolUseBlock& call) {
        const bool was_announced = !announced_.empty() && announced_.front().tool == call.name;
        call_id_ = was_announced ? announced_.front().id : editor_.new_id();
        if (was_announced) announced_.pop_front();
        output_.clear();
        diff_ = nullptr;
        editor_.update(was_announced ? "tool_call_update" : "tool_call",
                       view_of_call(call_id_, call, files_));
    }

    // What has been shown cannot be taken back, so the next attempt is a message of its own.
    void on_retry(const ma::Retry& retry) {
        begin_message();
        editor_.warn(retry_heading(retry) + ": " + to_string(retry.error));
    }

    void begin_summary() {
        end_summary("failed");
        if (!editor_.offers.shows_compaction) return editor_.inform("Summarising the older messages");
        summary_id_ = editor_.new_id();
        editor_.update("compaction_update", {{"compactionId", summary_id_}, {"status", "in_progress"}});
    }

    void end_summary(const char* status) {
        if (summary_id_.empty()) return;
        editor_.update("compaction_update", {{"compactionId", summary_id_}, {"status", status}});
        summary_id_.clear();
    }

    Editor& editor_;
    EditorFiles& files_;
    std::string message_id_;
    std::string summary_id_;               // while one is made
    std::deque<AnnouncedCall> announced_;  // that have not begun
    // Of the call that has begun.
    std::string call_id_;
    std::string output_;
    Json diff_;
};

}  // namespace acp
