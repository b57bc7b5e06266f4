// What the host is given, as JSON. What an event also has is taken from that event, so that it has one form.
#pragma once

#include <cstdlib>
#include <cstring>

#include "input.hpp"

namespace binding {

// For mini_agent_free(). It is null if memory has run out.
inline char* copy_for_host(const std::string& text) {
    void* copy = std::malloc(text.size() + 1);
    return copy ? static_cast<char*>(std::memcpy(copy, text.c_str(), text.size() + 1)) : nullptr;
}

inline std::string to_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// In C++20, u8string() gives a string of another type.
inline std::string name_of(const std::filesystem::path& path) {
    const auto utf8 = path.u8string();
    return {utf8.begin(), utf8.end()};
}

inline Json data_of(const ma::Event& event) { return std::move(event.to_json()["data"]); }

inline Json json_of(const ma::Usage& usage) { return data_of(ma::TurnEnd{0, usage})["usage"]; }

inline Json json_of(const ma::Error& error) {
    Json json = data_of(ma::ErrorEvent{error})["error"];
    json["text"] = to_string(error);
    return json;
}

inline Json json_of(const ma::Message& message) { return message.to_json(); }

inline Json json_of(const ma::ToolUseBlock& call) {
    return data_of(ma::ToolCallStart{call.id, call.name, call.input});
}

inline Json json_of(const ma::QueuedMessage& message) {
    return {{"text", message.text}, {"cancelled", message.cancelled}};
}

inline Json json_of(const ma::WaitingCall& waiting);

template <class T>
Json json_of(const std::vector<T>& values) {
    Json list = Json::array();
    for (const T& value : values) list.push_back(json_of(value));
    return list;
}

inline Json json_of(const ma::WaitingCall& waiting) {
    Json json = json_of(waiting.call);
    json["id"] = waiting.id;  // unlike the call's own, it is unique with every server
    json["needs_result"] = waiting.needs_result;
    json["is_decided"] = waiting.is_decided;
    json["folder"] = waiting.folder;
    json["details"] = waiting.details;
    json["parents"] = json_of(waiting.parents);
    return json;
}

inline Json json_of(const ma::Undone& undone) {
    Json json;
    json["prompt"] = undone.prompt.text();
    json["restored"] = undone.restored;
    json["removed"] = undone.removed;
    json["kept"] = undone.kept;
    json["gone"] = undone.gone;
    json["spared"] = undone.spared;
    json["conflicts"] = undone.conflicts;
    json["copies"] = undone.copies;
    json["lasting_calls"] = json_of(undone.lasting_calls);
    json["warnings"] = undone.warnings;
    return json;
}

// A pause is no error here.
inline Json json_of(const ma::RunResult& run, const ma::Session& session) {
    const bool is_paused = run.reason == ma::EndReason::paused;
    Json json = data_of(ma::AgentEnd{run.reason, run.message.text(), run.usage});
    json["answer"] = run.answer;
    json["waiting"] = is_paused ? json_of(session.waiting()) : Json::array();
    json["undelivered"] = json_of(run.undelivered);
    if (run.error && !is_paused) json["error"] = json_of(*run.error);
    return json;
}

inline Json fact_of(const ma::Agent& agent, const std::string& what) {
    if (what == "messages") return json_of(agent.messages());
    if (what == "waiting") return json_of(agent.session().waiting());
    if (what == "usage") return json_of(agent.session().usage());
    if (what == "context_size") {
        const ma::ContextSize size = agent.context_size();
        return {{"tokens", size.tokens}, {"threshold", size.threshold}};
    }
    if (what == "session_file") {
        const std::string name = name_of(agent.session().path());
        return name.empty() ? Json() : Json(name);
    }
    reject("\"" + what + "\" is unknown", "ask for messages, waiting, usage, context_size or session_file");
}

}  // namespace binding
