// Checking the tools of a run, before the server would reject them with less helpful words.
#include "agent/steps.hpp"

namespace mini_agent::detail {

static bool is_plain_object_schema(const Json& schema) {
    const bool is_combined = schema.contains("oneOf") || schema.contains("anyOf") || schema.contains("allOf");
    return string_at(schema, "type") == "object" && !is_combined;
}

void check_tool_definitions(Run& run) {
    for (const Tool& tool : run.tools()) {
        const std::string& name = tool.name();
        if (name != legal_name(name))
            reject("Bad tool name \"", name, "\": use 1 to 128 letters, digits, _ and -");
        for (const std::string& warning : warnings_of(tool))
            run.tell(Warning{concat("In the tool ", name, ", ", warning)});
        if (const Json& extra = tool.schema().extra; !extra.is_null() && !extra.is_object())
            reject("The extra fields of the tool ", name, " must be a JSON object");
        if (!is_plain_object_schema(tool.schema().input_schema)) {
            reject("The schema of the tool ", name,
                   " must have the type \"object\", without oneOf, anyOf or allOf");
        }
    }
}

}  // namespace mini_agent::detail
