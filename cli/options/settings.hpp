// The settings that a session keeps from run to run.
#pragma once

#include "../text/text.hpp"

// Which calls may run unasked, from the most to the fewest. Reading always may.
enum class Mode { no_ask, accept_edits, ask, read_only };

// In that order. Each is also the name of a flag.
inline constexpr const char* mode_names[] = {"no-ask", "accept-edits", "ask", "read-only"};

inline std::string name_of(Mode mode) { return mode_names[static_cast<int>(mode)]; }

inline std::optional<Mode> mode_named(const std::string& name) {
    const auto* found = std::find(std::begin(mode_names), std::end(mode_names), name);
    if (found == std::end(mode_names)) return std::nullopt;
    return static_cast<Mode>(found - mode_names);
}

enum class Permission { granted, must_ask, withheld };

inline Permission permission_for(const std::string& tool, Mode mode) {
    if (is_among(tool, {"read", "list_dir"}) || mode == Mode::no_ask) return Permission::granted;
    if (mode == Mode::read_only) return Permission::withheld;
    const bool is_edit = is_among(tool, {"write", "edit"});
    return is_edit && mode == Mode::accept_edits ? Permission::granted : Permission::must_ask;
}

// These denials are not given to Approval::deny(), whose reason would outlive a summary as the user's word.
inline ma::ToolResult denial(const std::string& cause) {
    return ma::ToolResult::error("The call was denied: " + cause);
}
inline ma::ToolResult plain_no() { return denial("the user said no"); }
inline ma::ToolResult read_only_denial() { return denial("for now, the user allows only reading"); }

inline Strings default_tools() { return {"bash", "read", "write", "edit"}; }
inline bool is_known_tool(const std::string& name) {
    return name == "list_dir" || is_among(name, default_tools());
}

// Each is unset until a flag has chosen it.
struct Settings {
    std::optional<Mode> mode;
    std::optional<bool> pauses;  // a question is saved in the session, and not asked on the terminal
    std::optional<Strings> tools;
    std::optional<bool> is_sandboxed;
    std::optional<std::string> model;

    // These, and where they are unset the others.
    Settings or_else(const Settings& others) const {
        Settings both = *this;
        if (!mode) both.mode = others.mode;
        if (!pauses) both.pauses = others.pauses;
        if (!tools) both.tools = others.tools;
        if (!is_sandboxed) both.is_sandboxed = others.is_sandboxed;
        if (!model) both.model = others.model;
        return both;
    }
};
