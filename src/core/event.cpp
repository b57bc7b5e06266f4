// Events as JSON.
#include "core/event.hpp"

#include <chrono>

#include "core/blocks.hpp"

namespace mini_agent {
namespace detail {

double seconds_since_epoch() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

static const char* name_of(EndReason reason) {
    switch (reason) {
        case EndReason::completed: return "completed";
        case EndReason::aborted: return "aborted";
        case EndReason::max_turns: return "max_turns";
        case EndReason::max_tokens: return "max_tokens";
        case EndReason::budget: return "budget";
        case EndReason::error: break;
    }
    return "error";
}

static const char* name_of(ErrorKind kind) {
    switch (kind) {
        case ErrorKind::invalid_argument: return "invalid_argument";
        case ErrorKind::auth: return "auth";
        case ErrorKind::network: return "network";
        case ErrorKind::tls: return "tls";
        case ErrorKind::api: return "api";
        case ErrorKind::bad_reply: return "bad_reply";
        case ErrorKind::refusal: return "refusal";
        case ErrorKind::context_overflow: return "context_overflow";
        case ErrorKind::stale_thinking: return "stale_thinking";
        case ErrorKind::bad_image: return "bad_image";
        case ErrorKind::file: return "file";
        case ErrorKind::busy: return "busy";
        case ErrorKind::aborted: return "aborted";
        case ErrorKind::limit: return "limit";
        case ErrorKind::history_refused: return "history_refused";
        case ErrorKind::other: break;
    }
    return "other";
}

static Json error_to_json(const Error& error) {
    return {{"kind", name_of(error.kind)}, {"message", error.message},       {"status", error.status},
            {"type", error.type},          {"request_id", error.request_id}, {"hint", error.hint}};
}

static Json event_data(const Event& event) {
    if (const auto* e = event.get_if<TurnStart>()) {
        return {{"turn", e->turn}, {"max_turns", e->max_turns > 0 ? Json(e->max_turns) : Json()}};
    }
    if (const auto* e = event.get_if<TextDelta>()) return {{"text", e->text}};
    if (const auto* e = event.get_if<ThinkingDelta>()) return {{"text", e->text}};
    if (const auto* e = event.get_if<ToolInputDelta>()) return {{"id", e->id}, {"json", e->json}};
    if (const auto* e = event.get_if<ServerToolCall>())
        return {{"id", e->id}, {"name", e->name}, {"input", e->input}};
    if (const auto* e = event.get_if<CompactionStart>()) return {{"estimated_tokens", e->estimated_tokens}};
    if (const auto* e = event.get_if<ToolCallPending>()) return {{"id", e->id}, {"name", e->name}};
    if (const auto* e = event.get_if<ToolCallStart>()) {
        return {{"id", e->id}, {"name", e->name}, {"input", e->input}};
    }
    if (const auto* e = event.get_if<ToolOutput>()) return {{"id", e->id}, {"text", e->text}};
    if (const auto* e = event.get_if<ToolCallEnd>()) {
        return {{"id", e->id}, {"name", e->name}, {"output", e->output}, {"is_error", e->is_error}};
    }
    if (const auto* e = event.get_if<ToolResultEvent>()) {
        return {{"id", e->id}, {"name", e->name}, {"details", e->details}};
    }
    if (const auto* e = event.get_if<MessageEvent>()) return message_to_json(e->message);
    if (const auto* e = event.get_if<TurnEnd>())
        return {{"turn", e->turn}, {"usage", usage_to_json(e->usage)}};
    if (const auto* e = event.get_if<Retry>()) {
        return {{"attempt", e->attempt}, {"delay", e->delay}, {"error", error_to_json(e->error)}};
    }
    if (const auto* e = event.get_if<Compaction>()) {
        return {{"estimated_tokens", e->estimated_tokens},
                {"tokens_after", e->tokens_after},
                {"usage", usage_to_json(e->usage)}};
    }
    if (const auto* e = event.get_if<Warning>()) return {{"message", e->message}};
    if (const auto* e = event.get_if<ErrorEvent>()) return {{"error", error_to_json(e->error)}};
    if (const auto* e = event.get_if<AgentEnd>()) {
        return {{"reason", name_of(e->reason)}, {"text", e->text}, {"usage", usage_to_json(e->usage)}};
    }
    return Json::object();
}

}  // namespace detail

Json Event::to_json() const {
    return {{"type", std::string(type())}, {"data", detail::event_data(*this)}, {"timestamp", timestamp_}};
}

}  // namespace mini_agent
