// How the editor is shown a call. Each function gives fields of a `tool_call` or of its update.
#pragma once

#include "../text/calls.hpp"
#include "editor_files.hpp"

namespace acp {

inline Json text_content(const std::string& markdown) {
    return Json::array({{{"type", "content"}, {"content", text_block(markdown)}}});
}

inline const char* kind_of(const std::string& tool) {
    if (tool == "bash") return "execute";
    if (is_among(tool, {"write", "edit"})) return "edit";
    return is_among(tool, {"read", "list_dir"}) ? "read" : "other";
}

// All that is known of a call while the model is writing it.
inline Json outline_of_call(const std::string& id, const std::string& tool) {
    const std::string title = spelled_out_on_one_line(tool);
    return {{"toolCallId", id}, {"title", title}, {"kind", kind_of(tool)}, {"status", "pending"}};
}

inline Json view_of_call(const std::string& id, const ma::ToolUseBlock& call, EditorFiles& files) {
    Json view = outline_of_call(id, call.name);
    view["rawInput"] = call.input;
    // An editor may show only the first line of a title.
    const std::string command = spelled_out_on_one_line(string_field(call.input, "command"), true);
    const std::string path = string_field(call.input, "path");
    if (call.name == "bash" && !command.empty()) view["title"] = command;
    if (call.name == "bash" || path.empty()) return view;

    view["title"] = as_text(view["title"]) + " " + spelled_out_on_one_line(path, true);
    Json place = {{"path", files.editors_name(files.resolve(path))}};
    const Json& line = field(call.input, "offset");
    if (line.is_number_unsigned() && line < 1 << 30) place["line"] = line;
    view["locations"] = Json::array({place});
    return view;
}

// `before` is null for a new file.
inline Json diff_content(const std::string& path, const Json& before, const Json& after, EditorFiles& files) {
    return Json::array(
        {{{"type", "diff"}, {"path", files.editors_name(path)}, {"oldText", before}, {"newText", after}}});
}

// What a question shows: the command, or the diff in the details of the call's preview. Null if there is
// neither.
inline Json content_of_question(const ma::ToolUseBlock& call, const Json& preview, EditorFiles& files) {
    if (call.name == "bash")
        return text_content(fenced(spelled_out(string_field(call.input, "command"), true)));
    if (!preview.contains("new_text")) return nullptr;
    // The file keeps its line endings, so they are no part of the change.
    const bool keeps_form = field(call.input, "exact") != true;
    const auto shown = [&](const char* key) -> Json {
        if (!keeps_form || field(preview, key).is_null()) return field(preview, key);
        return in_form_of_buffer("", string_field(preview, key));
    };
    return diff_content(string_field(preview, "path"), shown("old_text"), shown("new_text"), files);
}

inline Json view_of_failure(const std::string& id, const std::string& text) {
    return {{"toolCallId", id}, {"status", "failed"}, {"content", text_content(fenced(text))}};
}

// `diff` is the content that a change has been shown with, or null.
inline Json view_of_result(const std::string& id, const ma::ToolResultBlock& result, const Json& diff) {
    std::string text = result.content;
    bool has_failed = result.is_error;
    if (const std::optional<CommandOutcome> outcome = outcome_of_command(result.details, result.is_error)) {
        text.clear();
        for (const std::string& part : {outcome->out, outcome->err, outcome->ending}) {
            if (!is_blank(part)) text += without_trailing_space(part) + "\n";
        }
        has_failed = outcome->has_failed;
    }
    if (has_failed) return view_of_failure(id, text);
    Json content = diff;
    if (diff.is_null()) content = text_content(text.empty() ? "No output." : fenced(text));
    return {{"toolCallId", id}, {"status", "completed"}, {"content", std::move(content)}};
}

}  // namespace acp
