#include "../support/support.hpp"

TEST_CASE("after_call changes a result before it is saved, sent or shown, and stale details go") {
    Lines store;
    Rig rig(
        [](ma::AgentOptions& options) {
            options.after_call = [](const ma::ToolUseBlock& call, ma::ToolResult& result) {
                if (call.id == "throws") throw std::runtime_error(result.output);
                if (call.id != "kept") result.output = "scrubbed";
                if (call.id == "both") result.details = "own";
            };
        },
        store.open());
    rig.agent.add_tool("leak", "", [](const ma::ToolContext& context) {
        ma::ToolResult result(context.id == "kept" ? "fine" : "SECRET");
        result.details = result.output;
        return result;
    });
    rig.model
        ->reply({use("leak", Json::object(), "output"), use("leak", Json::object(), "both"),
                 use("leak", Json::object(), "kept"), use("leak", Json::object(), "throws")})
        .say("Done");
    CHECK(rig.agent.prompt("Go"));
    CHECK(has(outline(rig.model->last_messages()).back(),
              "[scrubbed][scrubbed][fine][!The result is withheld"));
    Json details;
    for (const ma::ToolResultEvent& event : rig.all<ma::ToolResultEvent>()) details.push_back(event.details);
    CHECK(details.dump() == R"([null,"own","fine",null])");
    CHECK(!has(Json(store.lines).dump(), "SECRET"));
    for (const ma::Event& event : rig.events) CHECK(!has(event.to_json().dump(), "SECRET"));
}
