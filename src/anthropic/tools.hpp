// The tools in the body of a request.
#pragma once

#include "anthropic/anthropic.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// A strict tool's objects must be closed, and it may have no bounds. Validation still knows of them.
static void make_strict(Json& schema) {
    if (!schema.is_object()) return;
    for (const char* bound : {"minimum", "maximum", "minLength", "maxLength"}) schema.erase(bound);
    if (string_at(schema, "type") == "object" && !schema.contains("additionalProperties"))
        schema["additionalProperties"] = false;
    if (schema.contains("items")) make_strict(schema["items"]);
    for (const char* holder : {"properties", "anyOf", "$defs"}) {
        if (!schema.contains(holder)) continue;
        for (Json& inner : schema[holder]) make_strict(inner);
    }
}

static std::string tool_with_extra(const ToolSchema& tool, bool is_eager) {
    Json json =
        make_object("name", tool.name, "description", tool.description, "input_schema", tool.input_schema);
    if (is_eager) json["eager_input_streaming"] = true;
    if (member(tool.extra, "strict") == true) make_strict(json["input_schema"]);
    json.update(tool.extra);
    return dump_json(json);
}

// It is written as text, as a tree would copy each schema at each turn.
static std::string plain_tool(const ToolSchema& tool, bool is_eager) {
    return concat(R"({"name":)", dump_json(tool.name), R"(,"description":)", dump_json(tool.description),
                  R"(,"input_schema":)", dump_json(tool.input_schema),
                  is_eager ? R"(,"eager_input_streaming":true})" : "}");
}

// The field "tools" with a comma before it, or "".
inline std::string tools_field(const Request& request, const AnthropicOptions& options, bool streaming) {
    if (options.extra_body.contains("tools")) return "";
    const bool is_eager = streaming && options.eager_input_streaming.value_or(false);
    Strings tools;
    for (const ToolSchema& tool : request.tools)
        tools.push_back(tool.extra.is_object() ? tool_with_extra(tool, is_eager)
                                               : plain_tool(tool, is_eager));
    for (const Json& tool : options.server_tools) tools.push_back(dump_json(tool));
    return tools.empty() ? "" : concat(R"(,"tools":[)", join_with(tools, ","), "]");
}

}  // namespace mini_agent::detail
