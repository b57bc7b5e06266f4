#include "tools/params.hpp"

#include <cmath>

#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent {
namespace detail {

static Json& innermost(Json& schema) {
    for (const char* key : {"items", "additionalProperties"}) {
        if (schema.contains(key)) return innermost(schema[key]);
    }
    return schema;
}

// Sets a bound, unless the schema has a tighter one.
static void tighten(Json& schema, const char* key, double bound, double direction) {
    const Json& before = member(schema, key);
    const bool has_tighter = before.is_number() && (bound - before.get<double>()) * direction <= 0;
    if (has_tighter || !std::isfinite(bound)) return;
    const bool whole = std::trunc(bound) == bound && std::abs(bound) < 9e18;
    schema[key] = whole ? Json(static_cast<std::int64_t>(bound)) : Json(bound);
}

}  // namespace detail

Param::Param(Json& schema, std::string name, std::vector<std::string>* warnings)
    : schema_(&detail::innermost(schema)), name_(std::move(name)), warnings_(warnings) {}

bool Param::fits(const char* narrowing, bool wants_string) const {
    if (!schema_) return false;
    const std::string type(detail::string_at(*schema_, "type"));
    const bool is_wanted = wants_string ? type == "string" : detail::is_one_of(type, {"number", "integer"});
    if (type.empty() || is_wanted) return true;
    if (warnings_)
        warnings_->push_back(narrowing + (" is ignored on the " + type) + " parameter \"" + name_ + "\"");
    return false;
}

Param& Param::range(double minimum, double maximum) {
    if (!fits("range()", false)) return *this;
    detail::tighten(*schema_, "minimum", minimum, 1);
    detail::tighten(*schema_, "maximum", maximum, -1);
    return *this;
}

Param& Param::choices(const std::vector<std::string>& values) {
    if (fits("choices()", true)) (*schema_)["enum"] = values;
    return *this;
}

Params::Params(const Json* input, std::vector<std::string>* warnings) : input_(input), warnings_(warnings) {
    if (!input) schema_ = detail::make_object("type", "object", "properties", Json::object());
}

const Json* Params::find(const std::string& name) const {
    const auto found = input_->find(name);
    return found == input_->end() ? nullptr : &*found;
}

Param Params::add(const std::string& name, Json schema, const std::string& description, bool is_required,
                  const Json& initial) {
    if (!description.empty()) schema["description"] = description;
    if (is_required) schema_["required"].push_back(name);
    const bool is_empty_text = initial.is_string() && initial.get_ref<const std::string&>().empty();
    if (!is_required && !initial.is_null() && !is_empty_text) schema["default"] = initial;
    Json& property = schema_["properties"][name];
    property = std::move(schema);
    return {property, name, warnings_};
}

Json Params::typed(const char* type) { return detail::make_object("type", type); }

Json Params::typed(const char* type, const Json& minimum, const Json& maximum) {
    return detail::make_object("type", type, "minimum", minimum, "maximum", maximum);
}

Json Params::array_of(Json items) { return detail::make_object("type", "array", "items", std::move(items)); }

Json Params::map_of(Json values) {
    return detail::make_object("type", "object", "additionalProperties", std::move(values));
}

}  // namespace mini_agent
