// What the user can choose for a session in the editor: the mode, the model and the effort.
#pragma once

#include "../options/options.hpp"
#include "rpc.hpp"

namespace acp {

class Config {
public:
    explicit Config(const Options& options) : settings(options.settings), effort(options.provider.effort) {
        settings.mode = settings.mode.value_or(Mode::ask);
        add_new(models_, settings.model.value_or(options.agent.model));
        for (const std::string& model : options.offered_models) add_new(models_, model);
        if (!effort.empty()) add_new(efforts_, effort);
    }

    // The flags are the same for all sessions, so one keeps the model that was chosen for it while they offer
    // that. Its file can make the mode stricter, but never wider.
    void take_saved(const Settings& saved) {
        settings = settings.or_else(saved);
        if (saved.mode) settings.mode = std::max(*settings.mode, *saved.mode);
        if (saved.model && is_among(*saved.model, models_)) settings.model = saved.model;
        if (settings.model) add_new(models_, *settings.model);
    }

    Settings settings;   // its mode is set
    std::string effort;  // "" for the model's own

    std::string model() const { return settings.model.value_or(models_.front()); }

    // Fails unless that is among the choices.
    void choose(const std::string& option, const std::string& value) {
        if (option == "mode" && is_among(value, modes())) {
            settings.mode = mode_named(value);
        } else if (option == "model" && is_among(value, models_)) {
            settings.model = value;
        } else if (option == "effort" && is_among(value, efforts_)) {
            effort = value == "default" ? "" : value;
        } else {
            throw RpcError(bad_params,
                           "There is no option \"" + option + "\" with the value \"" + value + "\"");
        }
    }

    Json as_options() const {
        return Json::array(
            {select("mode", "Mode", "mode", modes(), name_of(*settings.mode)),
             select("model", "Model", "model", models_, model()),
             select("effort", "Effort", "thought_level", efforts_, effort.empty() ? "default" : effort)});
    }

    // The mode in the protocol's older form, which is the only one that some editors know.
    Json as_modes() const {
        Json available = Json::array();
        for (const std::string& mode : modes())
            available.push_back(
                {{"id", mode}, {"name", mode}, {"description", description_of(*mode_named(mode))}});
        return {{"currentModeId", name_of(*settings.mode)}, {"availableModes", std::move(available)}};
    }

private:
    static void add_new(Strings& values, const std::string& value) {
        if (!is_among(value, values)) values.push_back(value);
    }

    static const char* description_of(Mode mode) {
        switch (mode) {
            case Mode::no_ask: return "Ask about nothing, inside the sandbox";
            case Mode::accept_edits: return "Ask only about commands";
            case Mode::ask: return "Ask about commands and changes";
            default: return "Deny commands and changes";
        }
    }

    static Json select(const std::string& id, const char* name, const char* category, const Strings& values,
                       const std::string& current) {
        Json options = Json::array();
        for (const std::string& value : values) {
            options.push_back({{"value", value}, {"name", value}});
            if (id == "mode") options.back()["description"] = description_of(*mode_named(value));
        }
        return {{"id", id},
                {"name", name},
                {"category", category},
                {"type", "select"},
                {"currentValue", current},
                {"options", std::move(options)}};
    }

    Strings modes() const {
        Strings names = {name_of(Mode::ask), name_of(Mode::accept_edits), name_of(Mode::read_only)};
        if (settings.is_sandboxed.value_or(false)) names.push_back(name_of(Mode::no_ask));
        return names;
    }

    Strings models_;  // the first is that of the flags
    Strings efforts_ = {"default", "low", "medium", "high", "xhigh", "max"};
};

}  // namespace acp
