// Reading a struct from the `data` of an entry, and writing it there. The struct lists its keys once, in
// describe(), which serves both ways. So no key can be written and then forgotten on reopening.
#pragma once

#include "core/blocks.hpp"
#include "core/json.hpp"
#include "files/knowledge.hpp"

namespace mini_agent::detail {

// Each type that a field can have is written by field_to_json() and read by read_field(). A file may be
// damaged, so a value of the wrong type reads as an empty one.

inline Json field_to_json(const Json& value) { return value; }
inline void read_field(const Json& json, Json& value) { value = json; }

inline Json field_to_json(bool value) { return value; }
inline void read_field(const Json& json, bool& value) { value = json == true; }

inline Json field_to_json(std::int64_t value) { return value; }
inline void read_field(const Json& json, std::int64_t& value) { value = count_in(json); }

inline Json field_to_json(const std::string& value) { return value; }
inline void read_field(const Json& json, std::string& value) {
    if (json.is_string()) value = json.get_ref<const std::string&>();
}

inline Json field_to_json(const std::optional<std::string>& value) { return value ? Json(*value) : Json(); }
inline void read_field(const Json& json, std::optional<std::string>& value) {
    if (!json.is_null()) read_field(json, value.emplace());
}

inline Json field_to_json(const Strings& value) { return value; }
inline void read_field(const Json& json, Strings& value) {
    for (const Json& item : json) {
        if (item.is_string()) value.push_back(item);
    }
}

inline Json field_to_json(const Usage& value) {
    return all_tokens(value) > 0 ? usage_to_json(value) : Json();
}
inline void read_field(const Json& json, Usage& value) { merge_usage(value, json); }

inline Json field_to_json(const Sightings& value) { return sightings_to_json(value); }
inline void read_field(const Json& json, Sightings& value) { value = sightings_from_json(json); }

inline Json field_to_json(const std::optional<ToolUseBlock>& value) {
    return value ? block_to_json(*value) : Json();
}
inline void read_field(const Json& json, std::optional<ToolUseBlock>& value) {
    const Block block = block_from_json(json);
    if (const auto* call = block.get_if<ToolUseBlock>()) value = *call;
}

inline Json field_to_json(const std::vector<ToolUseBlock>& value) {
    Json list = Json::array();
    for (const ToolUseBlock& call : value) list.push_back(block_to_json(call));
    return list;
}
inline void read_field(const Json& json, std::vector<ToolUseBlock>& value) {
    for (const Json& item : json) {
        std::optional<ToolUseBlock> call;
        read_field(item, call);
        if (call) value.push_back(std::move(*call));
    }
}

inline Json field_to_json(const std::optional<ToolResultBlock>& value) {
    if (!value) return nullptr;
    Json json = block_to_json(*value);
    json["details"] = value->details;
    return json;
}
inline void read_field(Json json, std::optional<ToolResultBlock>& value) {
    if (!json.is_null()) value = take_result(json);
}

class Fields {
public:
    static Fields reading(const Json& data) { return {&data, nullptr}; }
    static Fields writing(Json& data) { return {nullptr, &data}; }

    // A key that is always written.
    template <class T>
    void always(const char* key, T& value) {
        if (source_) return read_field(member(*source_, key), value);
        (*target_)[key] = field_to_json(value);
    }

    // A key that is left out if its value is null, false, "" or an empty list.
    template <class T>
    void unless_empty(const char* key, T& value) {
        if (source_) return read_field(member(*source_, key), value);
        write_unless_empty(key, field_to_json(value));
    }

    // An enum, with the names of its values in their order. The first is the default, and is left out.
    template <class Enum>
    void by_name(const char* key, Enum& value, std::initializer_list<std::string_view> names) {
        value = static_cast<Enum>(index_by_name(key, static_cast<std::size_t>(value), names));
    }

private:
    Fields(const Json* source, Json* target) : source_(source), target_(target) {}

    void write_unless_empty(const char* key, Json value) {
        const bool is_false = value.is_boolean() && !value.get<bool>();
        const bool is_empty_text = value.is_string() && value.get_ref<const std::string&>().empty();
        if (!is_false && !is_empty_text && !value.empty()) (*target_)[key] = std::move(value);
    }

    std::size_t index_by_name(const char* key, std::size_t index,
                              std::initializer_list<std::string_view> names) {
        if (target_) {
            if (index != 0) (*target_)[key] = names.begin()[index];
            return index;
        }
        const auto* found = std::find(names.begin(), names.end(), string_at(*source_, key));
        return found == names.end() ? 0 : static_cast<std::size_t>(found - names.begin());
    }

    const Json* source_;
    Json* target_;
};

}  // namespace mini_agent::detail
