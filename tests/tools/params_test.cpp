#include "../support/support.hpp"

namespace {

struct Place {
    std::string file;
    std::uint8_t column = 0;
    void describe(ma::Params& p) {
        p.required("file", file);
        p.optional("column", column);
    }
};

struct Ticket {
    std::string title;
    int priority = 3;
    double weight = 0.5;
    bool urgent = false;
    std::optional<std::int64_t> parent;
    Strings labels;
    std::vector<Place> places;
    Json extra;
    void describe(ma::Params& p) {
        p.required("title", title, "One line");
        p.optional("priority", priority).range(1, 5);
        p.optional("weight", weight);
        p.optional("urgent", urgent);
        p.optional("parent", parent);
        p.optional("labels", labels).choices({"bug", "docs"});
        p.optional("places", places);
        p.optional("extra", extra);
    }
};

struct TicketTool {
    std::optional<Ticket> seen;
    ma::Tool tool{"file", "Files a ticket", [this](const Ticket& ticket) {
                      seen = ticket;
                      return "Filed";
                  }};
};

}  // namespace

TEST_CASE_FIXTURE(TicketTool, "one declaration gives the schema, in its order") {
    CHECK(tool.schema().input_schema == Json::parse(R"({"type": "object", "properties": {
        "title": {"type": "string", "description": "One line"},
        "priority": {"type": "integer", "default": 3, "minimum": 1, "maximum": 5},
        "weight": {"type": "number", "default": 0.5},
        "urgent": {"type": "boolean", "default": false},
        "parent": {"type": "integer"},
        "labels": {"type": "array", "items": {"type": "string", "enum": ["bug", "docs"]}},
        "places": {"type": "array", "items": {"type": "object", "properties":
            {"file": {"type": "string"}, "column": {"type": "integer", "default": 0}}, "required": ["file"]}},
        "extra": {}}, "required": ["title"]})"));
}

TEST_CASE_FIXTURE(TicketTool,
                  "input is parsed into the struct, and a wrong type that can mean one thing passes") {
    CHECK(
        tool(Json::parse(
                 R"({"title": "T", "priority": "2", "weight": 2, "urgent": "true", "parent": null, "other": 1,
        "labels": "[\"bug\"]", "places": [{"file": "a", "column": 7.0}], "extra": [1]})"))
            .output == "Filed");
    CHECK(seen->priority == 2);
    CHECK(seen->weight == 2);
    CHECK(seen->urgent);
    CHECK(!seen->parent);
    CHECK(seen->labels == Strings{"bug"});
    CHECK(seen->places.at(0).column == 7);
    CHECK(seen->extra.dump() == "[1]");
    tool({{"title", "T"}, {"parent", INT64_MAX}});
    CHECK(seen->priority == 3);
    CHECK(seen->parent == INT64_MAX);
}

TEST_CASE_FIXTURE(TicketTool, "every fault is reported at once, and the function is not called") {
    const ma::ToolResult result =
        tool(Json::parse(R"({"priority": 2.5, "urgent": 1, "parent": 9223372036854775808,
        "labels": ["bug", "wish"], "places": [{"file": null, "column": 256}, {"column": -1}]})"));
    CHECK(result.is_error);
    CHECK(result.output == R"(Parameter validation failed:
- title: required, but missing
- priority: expected integer, got 2.5
- urgent: expected boolean, got 1
- parent: expected at most 9223372036854775807, got 9223372036854775808
- labels[1]: expected one of ["bug","docs"], got "wish"
- places[0].file: expected string, got null
- places[0].column: expected at most 255, got 256
- places[1].file: required, but missing
- places[1].column: expected at least 0, got -1)");
    CHECK(has(tool({{"title", "T"}, {"priority", 6}}).output, "priority: expected at most 5"));
    CHECK(has(tool(Json::array()).output, "input: expected object"));
    CHECK(!seen);
}

TEST_CASE("a raw schema is checked too, and a tool can be wrapped") {
    const Json schema = Json::parse(
        R"({"type": "object", "properties": {"n": {"type": ["integer", "null"]}}, "additionalProperties": false})");
    const ma::Tool raw({"raw", "", schema},
                       [](const Json& input, const ma::ToolContext&) { return input.dump(); });
    const ma::Tool wrapped(raw.schema(), [raw](const Json& input, const ma::ToolContext& context) {
        return "<" + raw(input, context).output + ">";
    });
    CHECK(wrapped({{"n", "4"}}).output == "<{\"n\":4}>");
    CHECK(wrapped({{"n", nullptr}}).output == "<{\"n\":null}>");
    CHECK(wrapped({{"m", 1}}).output == "Parameter validation failed:\n- m: unknown parameter");
}

TEST_CASE("a null that a raw schema allows as one of several choices reaches the tool") {
    const Json schema = Json::parse(R"({"type": "object", "properties": {
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 3},
        "name": {"anyOf": [{"type": "integer"}, {"type": "string"}]}}})");
    const ma::Tool raw({"raw", "", schema},
                       [](const Json& input, const ma::ToolContext&) { return input.dump(); });
    CHECK(raw({{"limit", nullptr}, {"name", nullptr}}).output == R"({"limit":null})");
}

TEST_CASE("a function may take a context or nothing, and copies of a tool share it") {
    const ma::Tool counter("count", "", [n = 0]() mutable { return std::to_string(++n); });
    CHECK(counter(Json::object()).output == "1");
    CHECK(ma::Tool(counter)(Json::object()).output == "2");
    CHECK(ma::Tool("id", "", [](const ma::ToolContext& context) { return context.id; })(Json::object(),
                                                                                        {"call_9"})
              .output == "call_9");
}

TEST_CASE("tools keep their order, and one of the same name takes the other's place") {
    ma::Tools tools = ma::coding_tools();
    tools.add(ma::Tool("read", "Mine", [] { return ""; }));
    Strings names;
    for (const ma::ToolSchema& schema : tools.schemas()) names.push_back(schema.name);
    CHECK(names == Strings{"bash", "read", "write", "edit"});
    CHECK(tools.find("read")->schema().description == "Mine");
    CHECK(!tools.find("nope"));
}

namespace vendor {
struct Point {
    int x = 0;
};
enum class Shade { light, dark };
}  // namespace vendor

static void describe(ma::Params& p, vendor::Point& point) { p.required("x", point.x); }
static void describe(ma::Params& p, vendor::Shade& shade) {
    p.names(shade, {{"light", vendor::Shade::light}, {"dark", vendor::Shade::dark}});
}

struct Drawing {
    std::vector<vendor::Shade> shades;
    std::map<std::string, std::uint8_t> sizes;
    std::optional<vendor::Point> origin;
    fs::path file;
    nlohmann::json extra;
    void describe(ma::Params& p) {
        p.required("shades", shades);
        p.optional("sizes", sizes).range(1);
        p.optional("origin", origin);
        p.optional("file", file);
        p.optional("extra", extra);
    }
};

TEST_CASE("enums, maps, paths, plain json and foreign structs are parameters, and a tool may return JSON") {
    const ma::Tool tool("draw", "", [](const Drawing& d) {
        return nlohmann::json{d.shades.at(1) == vendor::Shade::dark, d.sizes.at("a"), d.origin->x,
                              d.file.filename().string(), d.extra};
    });
    CHECK(tool.schema().input_schema["properties"]["shades"]["items"].dump() ==
          R"({"type":"string","enum":["light","dark"]})");
    CHECK(
        tool(
            Json::parse(
                R"({"shades": ["light", "dark"], "sizes": {"a": "2"}, "origin": {"x": 3}, "file": "a/b", "extra": {"k": [1]}})"))
            .output == R"([true,2,3,"b",{"k":[1]}])");
    CHECK(tool(Json::parse(R"({"shades": ["pink"], "sizes": {"a": 0, "b": 256}})")).output ==
          "Parameter validation failed:\n- shades[0]: expected one of [\"light\",\"dark\"], got \"pink\"\n"
          "- sizes.a: expected at least 1, got 0\n- sizes.b: expected at most 255, got 256");
    CHECK(ma::Tool("move", "", [](const vendor::Point& point) { return Json(point.x); })({{"x", 7}}).output ==
          "7");

    const ma::Tool wrapped = tool.wrap([](const Json&, const ma::ToolContext&) { return "reached"; });
    CHECK(wrapped(Json::parse(R"({"shades": [], "sizes": {"b": 256}})")).is_error);
    CHECK(wrapped(Json::parse(R"({"shades": []})")).output == "reached");
}

TEST_CASE_FIXTURE(Rig, "choices on a number and a range on a string are ignored, with a warning") {
    struct Muddled {
        int count = 0;
        std::string name;
        void describe(ma::Params& p) {
            p.required("count", count).choices({"1", "2"});
            p.required("name", name).range(1, 5);
        }
    };
    agent.add_tool("muddled", "", [](const Muddled& args) { return args.name; });
    model->call("muddled", {{"count", 1}, {"name", "Works"}}).say("Done");
    CHECK(agent.prompt("Go"));
    CHECK(outline(agent.messages()).at(2) == "user:[Works]");
    CHECK(all<ma::Warning>().at(0).message ==
          R"(In the tool muddled, choices() is ignored on the integer parameter "count")");
    CHECK(all<ma::Warning>().size() == 2);
}
