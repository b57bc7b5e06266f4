// Checks a call's input against a JSON Schema.
#pragma once

#include <cmath>
#include <string>
#include <vector>
#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "tools/tool.hpp"

namespace mini_agent::detail {

// What is wrong with the tool's own describe().
const Strings& warnings_of(const Tool& tool);

// What Tool::preview() makes of a preview's result.
Result<std::string> preview_text(ToolResult preview, const CancelToken& cancel);

// For a tool that has no copies yet. It then refuses parameters that it does not have.
Tool built_in(Tool tool, std::shared_ptr<Workspace> workspace, Effects effects);

// For a tool that has no copies yet, and runs a sub-agent.
Tool with_sub_agent(Tool tool, const Tools& its_tools);
const std::vector<Tool>& sub_agent_tools_of(const Tool& tool);

// Whether one is a plain copy of the other.
bool is_same_tool(const Tool& a, const Tool& b);

static bool has_type(const Json& value, const Json& type) {
    return type == "integer" ? value.is_number_integer() : type == value.type_name();
}

// Turns "2" or 2.0 into 2, "true" into true and "[1]" into [1], if that gives the type that is wanted.
static bool coerce(Json& value, const Json& type) {
    Json meant = value;
    if (value.is_string()) {
        const auto parsed = guarded([&] { return parse_json(value.get_ref<const std::string&>()); });
        if (!parsed || !*parsed) return false;
        meant = **parsed;
    }
    if (type == "integer" && meant.is_number_float()) {
        const double number = meant.get<double>();
        if (std::trunc(number) == number && std::abs(number) < 9e18)
            meant = static_cast<std::int64_t>(number);
    }
    if (!has_type(meant, type)) return false;
    value = std::move(meant);
    return true;
}

static bool is_listed(const Json& list, const Json& value) {
    return list.is_array() && std::find(list.begin(), list.end(), value) != list.end();
}

static bool names_null(const Json& schema) {
    const Json& types = member(schema, "type");
    return types == "null" || is_listed(types, "null");
}

// Generators of schemas write a value that may be null as a choice between its type and null.
static bool allows_null(const Json& schema) {
    return names_null(schema) || any_of(member(schema, "anyOf"), names_null) ||
           any_of(member(schema, "oneOf"), names_null);
}

// Json's own comparison wraps around where one number is signed and the other is not.
static bool is_less(const Json& a, const Json& b) {
    if (!a.is_number() || !b.is_number()) return false;
    const double x = a.get<double>();
    const double y = b.get<double>();
    if (x != y || a.is_number_float() || b.is_number_float()) return x < y;
    return x < 0 ? a.get<std::int64_t>() < b.get<std::int64_t>()
                 : a.get<std::uint64_t>() < b.get<std::uint64_t>();
}

class Validator {
public:
    Strings faults;

    void check(const Json& schema, Json& value, const std::string& path) {
        const auto expected = [&](const std::string& what) {
            const std::string got = dump_json(value);
            const std::string_view shown = first_bytes(got, 60);
            report(path, concat("expected ", what, ", got ", shown, shown == got ? "" : "..."));
        };
        const Json& types = member(schema, "type");
        // Iterating over a string gives that string once.
        const bool fits =
            types.is_null() || any_of(types, [&](const Json& type) { return has_type(value, type); });
        if (!fits && !any_of(types, [&](const Json& type) { return coerce(value, type); }))
            return expected(types.is_string() ? types.get<std::string>() : dump_json(types));
        const Json& choices = member(schema, "enum");
        if (choices.is_array() && !is_listed(choices, value)) expected("one of " + dump_json(choices));
        if (const Json& bound = member(schema, "minimum"); is_less(value, bound))
            expected("at least " + dump_json(bound));
        if (const Json& bound = member(schema, "maximum"); is_less(bound, value))
            expected("at most " + dump_json(bound));
        if (value.is_object()) check_members(schema, value, path.empty() ? "" : path + ".");
        for (std::size_t i = 0; value.is_array() && schema.contains("items") && i < value.size(); ++i) {
            check(member(schema, "items"), value[i], concat(path, "[", i, "]"));
        }
    }

private:
    void check_members(const Json& schema, Json& object, const std::string& prefix) {
        const Json& required = member(schema, "required");
        const Json& properties = member(schema, "properties");
        for (const Json& name : required) {
            if (name.is_string() && !object.contains(name.get<std::string>())) {
                report(prefix + name.get<std::string>(), "required, but missing");
            }
        }
        for (auto it = object.begin(); it != object.end();) {
            const Json& property = member(properties, it.key());
            if (property.is_null()) {
                const Json& others = member(schema, "additionalProperties");
                if (others == false) report(prefix + it.key(), "unknown parameter");
                if (others.is_object() && !schema.contains("patternProperties"))
                    check(others, *it, prefix + it.key());
            } else if (it->is_null() && !is_listed(required, it.key()) && !allows_null(property)) {
                it = object.erase(it);
                continue;
            } else {
                check(property, *it, prefix + it.key());
            }
            ++it;
        }
    }

    void report(const std::string& path, const std::string& fault) {
        faults.push_back(concat("- ", path.empty() ? "input" : one_line(path), ": ", fault));
    }
};

// The first keyword of the schema that limits a value and that validate_input() passes over, or "".
inline std::string unchecked_keyword(const Json& schema) {
    if (!schema.is_object()) return "";
    for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
        std::string found;
        if (keyword == "properties") {
            for (auto it = value.begin(); it != value.end() && found.empty(); ++it)
                found = unchecked_keyword(*it);
        } else if (keyword == "items" || keyword == "additionalProperties") {
            found = value.is_array() ? keyword : unchecked_keyword(value);
        } else {
            const bool is_checked = is_one_of(keyword, {"type", "enum", "minimum", "maximum", "required"});
            const bool only_describes = is_one_of(keyword, {"title", "description", "default", "examples",
                                                            "format", "$schema", "$id", "$comment"});
            if (!is_checked && !only_describes) found = keyword;
        }
        if (!found.empty()) return found;
    }
    return "";
}

// Returns one line for each fault, and converts a value of the wrong type that can mean only one thing. It
// knows type, enum, minimum, maximum, items, properties, required and additionalProperties, and passes
// over the rest.
inline Strings validate_input(const Json& schema, Json& input) {
    Validator validator;
    validator.check(schema, input, "");
    return std::move(validator.faults);
}

}  // namespace mini_agent::detail
