// Enough JSON for a host that has no library for it.
#pragma once

#include <cstdarg>

#include "output.hpp"

namespace binding {

inline std::optional<std::string> text_at(const char* json, const char* pointer) {
    const Json whole = json_from(json, "json");
    const Json::json_pointer place(text_from(pointer, "pointer"));
    if (!whole.contains(place) || whole.at(place).is_null()) return std::nullopt;
    const Json& value = whole.at(place);
    return value.is_string() ? value.get<std::string>() : to_text(value);
}

// Bytes beyond ASCII pass as they are, so the function that is given the JSON can report invalid UTF-8.
inline void append_quoted(std::string& json, std::string_view text) {
    json += '"';
    for (const char c : text) {
        const bool needs_escape = c == '"' || c == '\\' || static_cast<unsigned char>(c) < 0x20;
        if (needs_escape) {
            const std::string quoted = Json(std::string(1, c)).dump();
            json.append(quoted, 1, quoted.size() - 2);
        } else {
            json += c;
        }
    }
    json += '"';
}

inline std::string format_json(std::string_view format, std::va_list arguments) {
    std::string json;
    for (std::size_t at = format.find("%s"); at != std::string_view::npos; at = format.find("%s")) {
        json += format.substr(0, at);
        if (const char* text = va_arg(arguments, const char*)) {
            append_quoted(json, text);
        } else {
            json += "null";
        }
        format.remove_prefix(at + 2);
    }
    return json.append(format);
}

}  // namespace binding
