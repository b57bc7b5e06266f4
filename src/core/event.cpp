// Events as JSON.
#include "core/event.hpp"

#include <chrono>

#include "core/blocks.hpp"
#include "core/json.hpp"

namespace mini_agent {
namespace detail {

std::shared_ptr<const void> own(const void* value, void (*destroy)(const void*)) { return {value, destroy}; }

double seconds_since_epoch() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// In the order of the enums.
static constexpr const char* reason_names[] = {"completed",  "aborted", "error", "max_turns",
                                               "max_tokens", "budget",  "paused"};
static constexpr const char* kind_names[] = {
    "other",   "invalid_argument", "auth",           "network",   "tls",     "api",  "bad_reply",
    "refusal", "context_overflow", "stale_thinking", "bad_image", "file",    "busy", "aborted",
    "limit",   "history_refused",  "paused",         "not_found", "conflict"};

static Json error_to_json(const Error& error) {
    return make_object("kind", json_name(error.kind), "message", error.message, "status", error.status,
                       "type", error.type, "request_id", error.request_id, "hint", error.hint);
}

static Json event_data(const Event& event) {
    if (const auto* e = event.get_if<TurnStart>())
        return make_object("turn", e->turn, "max_turns", e->max_turns > 0 ? Json(e->max_turns) : Json());
    if (const auto* e = event.get_if<TextDelta>()) return make_object("text", e->text);
    if (const auto* e = event.get_if<ThinkingDelta>()) return make_object("text", e->text);
    if (const auto* e = event.get_if<ToolInputDelta>()) return make_object("id", e->id, "json", e->json);
    if (const auto* e = event.get_if<ServerToolCall>())
        return make_object("id", e->id, "name", e->name, "input", e->input);
    if (const auto* e = event.get_if<CompactionStart>())
        return make_object("estimated_tokens", e->estimated_tokens);
    if (const auto* e = event.get_if<ToolCallPending>()) return make_object("id", e->id, "name", e->name);
    if (const auto* e = event.get_if<ToolCallStart>())
        return make_object("id", e->id, "name", e->name, "input", e->input);
    if (const auto* e = event.get_if<Backup>())
        return make_object("id", e->id, "files", e->files, "bytes", e->bytes);
    if (const auto* e = event.get_if<ToolOutput>()) return make_object("id", e->id, "text", e->text);
    if (const auto* e = event.get_if<ToolCallEnd>())
        return make_object("id", e->id, "name", e->name, "output", e->output, "is_error", e->is_error);
    if (const auto* e = event.get_if<ToolResultEvent>())
        return make_object("id", e->id, "name", e->name, "details", e->details);
    if (const auto* e = event.get_if<MessageEvent>()) return message_to_json(e->message);
    if (const auto* e = event.get_if<TurnEnd>())
        return make_object("turn", e->turn, "usage", usage_to_json(e->usage));
    if (const auto* e = event.get_if<Retry>())
        return make_object("attempt", e->attempt, "delay", e->delay, "error", error_to_json(e->error));
    if (const auto* e = event.get_if<Compaction>()) {
        return make_object("estimated_tokens", e->estimated_tokens, "tokens_after", e->tokens_after, "usage",
                           usage_to_json(e->usage));
    }
    if (const auto* e = event.get_if<Warning>()) return make_object("message", e->message);
    if (const auto* e = event.get_if<ErrorEvent>()) return make_object("error", error_to_json(e->error));
    if (const auto* e = event.get_if<AgentEnd>())
        return make_object("reason", json_name(e->reason), "text", e->text, "usage", usage_to_json(e->usage));
    if (const auto* e = event.get_if<SubAgentEvent>())
        return make_object("id", e->id, "name", e->name, "event", e->event.to_json());
    return Json::object();
}

}  // namespace detail

const char* json_name(EndReason reason) { return detail::reason_names[static_cast<int>(reason)]; }
const char* json_name(ErrorKind kind) { return detail::kind_names[static_cast<int>(kind)]; }

Json Event::to_json() const {
    return detail::make_object("type", std::string(type()), "data", detail::event_data(*this), "timestamp",
                               timestamp_);
}

}  // namespace mini_agent
