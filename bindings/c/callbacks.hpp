// The host's C functions as tools and hooks of the library.
#pragma once

#include "answer.hpp"
#include "mini_agent.h"
#include "output.hpp"

struct mini_agent_call_t {
    binding::Strings kinds;  // of answer that fit
    std::function<bool()> is_aborted;
    std::function<void(std::string_view)> progress{};  // only of a tool
    std::optional<binding::Answer> answer{};
    std::string why_unanswered = "it has given no answer";
};

namespace binding {

// An answer that is refused takes an earlier one away: a host that fails to deny must not have allowed.
template <class Read>
void set_answer(mini_agent_call_t& call, Read read) {
    call.answer.reset();
    try {
        Answer answer = read();
        require_kind(answer, call.kinds);
        call.answer = std::move(answer);
    } catch (const Failure& failure) {
        call.why_unanswered = failure.error.message;
        throw;
    }
}

struct Callback {
    mini_agent_callback function;
    void* data;

    // The library catches the failure, and treats it as that of any tool or hook.
    Answer ask(const Json& question, mini_agent_call_t call) const {
        function(data, to_text(question).c_str(), &call);
        if (!call.answer) reject("The host's callback has failed: " + call.why_unanswered);
        return std::move(*call.answer);
    }
};

inline ma::Tool tool_from(const char* definition, Callback callback) {
    Fields fields(json_from(definition, "definition"), "definition");
    ma::ToolSchema schema{"", "", {{"type", "object"}, {"properties", Json::object()}}};
    bool is_read_only = false;
    const bool has_name = fields.read("name", schema.name);
    fields.read("description", schema.description);
    fields.read("input_schema", schema.input_schema);
    fields.read("read_only", is_read_only);
    fields.refuse_others();
    if (!has_name) reject("`definition.name` is missing");

    const ma::Tool tool(std::move(schema), [callback](const Json& input, const ma::ToolContext& context) {
        const auto is_aborted = [&] { return context.cancel.cancelled(); };
        return callback.ask(input, {{"output", "defer"}, is_aborted, context.progress}).result;
    });
    return is_read_only ? tool.with_effects(ma::Effects::reads) : tool;
}

inline void ask_approval(const Callback& callback, const ma::Approval& approval) {
    Json question = json_of(approval.call());
    question["preview"] = approval.preview_result().output;
    const auto is_aborted = [&] { return !approval.pending(); };
    Answer answer = callback.ask(question, {{"allow", "deny", "defer", "output"}, is_aborted});
    if (answer.input) return approval.allow_with(std::move(*answer.input));
    if (answer.kind == "allow") return approval.allow();
    if (answer.kind == "deny") return approval.deny(std::move(answer.reason));
    approval.answer(std::move(answer.result));
}

// Gives "" for a good answer, and otherwise the objection.
inline std::string check_answer(const Callback& callback, const Json& value, const ma::CancelToken& cancel) {
    const auto is_aborted = [&] { return cancel.cancelled(); };
    const Answer verdict = callback.ask(value, {{"allow", "deny"}, is_aborted});
    if (verdict.input) reject("A check cannot change the answer");
    if (verdict.kind == "allow") return "";
    return verdict.reason.empty() ? "It does not fit the schema." : verdict.reason;
}

}  // namespace binding
