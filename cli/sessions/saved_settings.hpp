// The settings as a property of a session, so that neither an undo nor --branch lifts a restriction.
//
// Anyone may have written the file. So it has nothing that could widen what a run without it may do: no key,
// URL or shell, and none of what --writable and --network allow. What cannot be read counts as the stricter
// choice.
#pragma once

#include "../failure.hpp"
#include "../options/settings.hpp"
#include "../text/json.hpp"

inline constexpr const char* settings_property = "mini-agent.settings";

inline ma::Json settings_to_json(const Settings& settings) {
    ma::Json json = ma::Json::object();
    if (settings.mode) json["mode"] = name_of(*settings.mode);
    if (settings.pauses) json["pauses"] = *settings.pauses;
    if (settings.tools) json["tools"] = *settings.tools;
    if (settings.is_sandboxed) json["sandbox"] = *settings.is_sandboxed;
    if (settings.model) json["model"] = *settings.model;
    return json;
}

inline Settings settings_from_json(const ma::Json& json) {
    Settings settings;
    if (json.contains("mode"))
        settings.mode = mode_named(string_field(json, "mode")).value_or(Mode::read_only);
    if (json.contains("pauses")) settings.pauses = json["pauses"] != false;
    if (json.contains("sandbox")) settings.is_sandboxed = json["sandbox"] != false;
    if (std::string model = string_field(json, "model"); !model.empty()) settings.model = std::move(model);
    if (!json.contains("tools")) return settings;
    settings.tools.emplace();
    for (const ma::Json& name : json["tools"]) {
        if (is_known_tool(as_text(name))) settings.tools->push_back(as_text(name));
    }
    return settings;
}

inline Settings saved_settings(const ma::Session& session) {
    return settings_from_json(session.property(settings_property));
}

// Adds no entry if the session has these already.
inline void save_settings(ma::Agent& agent, const Settings& settings) {
    ma::Json json = settings_to_json(settings);
    if (json != settings_to_json(saved_settings(agent.session())))
        fail_unless(agent.set_property(settings_property, std::move(json)));
}
