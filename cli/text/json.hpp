// Reading and writing JSON in ways that do not throw.
#pragma once

#include "text.hpp"

// Null if there is none, or `json` is no object.
inline const ma::Json& field(const ma::Json& json, const char* key) {
    static const ma::Json null;
    const auto found = json.find(key);
    return found == json.end() ? null : *found;
}

// "" if it is no string.
inline std::string string_field(const ma::Json& json, const char* key) {
    const ma::Json& value = field(json, key);
    return value.is_string() ? value.get<std::string>() : "";
}

// These two give one line, with U+FFFD for invalid bytes. The second escapes all that is not ASCII.
inline std::string to_line(const ma::Json& json) {
    return json.dump(-1, ' ', false, ma::Json::error_handler_t::replace);
}
inline std::string to_ascii_line(const ma::Json& json) {
    return json.dump(-1, ' ', true, ma::Json::error_handler_t::replace);
}

// A string as it is, and any other value as JSON.
inline std::string as_text(const ma::Json& value) {
    return value.is_string() ? value.get<std::string>() : to_line(value);
}
