// The checks that any SessionStore must pass. Copy this file into your tests.
#pragma once

#include "mini_agent.hpp"

// Each call of `open` gives a new store over the same lines, of which there are none at first. No two are
// alive at once. Returns what is wrong, or nothing.
inline std::vector<std::string> check_store(
    const std::function<std::unique_ptr<mini_agent::SessionStore>()>& open) {
    namespace ma = mini_agent;
    std::vector<std::string> faults;
    const auto expect = [&](bool holds, const char* rule) {
        if (!holds) faults.emplace_back(rule);
        return holds;
    };
    std::vector<std::string> loaded;
    const auto load = [&] {
        loaded.clear();
        std::unique_ptr<ma::SessionStore> store = open();
        expect(bool(store->load([&](std::string_view line) { loaded.emplace_back(line); })),
               "load() succeeds");
        return store;
    };
    if (!expect(load() && loaded.empty(), "a new store is empty")) return faults;

    // Lines that are easy to damage: by quoting, by a JSON column, by a limit on size, or by sorting them as
    // text.
    std::vector<std::string> lines;
    const auto entry = [&](const std::string& data) {
        lines.push_back(R"({"type": "custom","id":")" + std::to_string(999 - lines.size()) +
                        R"(","parent_id":null,"data":)" + data + "}");
        return lines.back();
    };
    for (int reopened = 0; reopened < 2; ++reopened) {
        const std::unique_ptr<ma::SessionStore> store = load();
        bool taken = bool(store->append({entry(R"("'; -- \" \\ \n \u0000 %s $1")"),
                                         entry("\"\xC3\xA9\xF0\x9F\x99\x82\""), entry("1.10")}));
        taken = store->append({entry('"' + std::string(std::size_t{3} << 20, 'x') + '"')}) && taken;
        for (int i = 0; i < 12; ++i) taken = store->append({entry("null")}) && taken;
        expect(taken && store->sync(), "append() and sync() succeed");
    }
    load();
    if (!expect(loaded == lines, "the lines come back in order and byte for byte")) return faults;

    // A whole conversation, with project context, details, a summary and a branch.
    const auto contents = [](const ma::Session& session) {
        ma::Json all = ma::Json::array({session.leaf(), session.warnings()});
        for (const ma::SessionEntry& each : session.entries())
            all.push_back(ma::Json::array({each.id, each.data, each.message.to_json()}));
        for (const ma::Message& message : session.messages()) all.push_back(message.to_json());
        return all;
    };
    ma::Json before;
    if (ma::Result<ma::Session> session = ma::Session::open(open())) {
        const auto model = std::make_shared<ma::ScriptedProvider>();
        model->call("look").say("One").say("Two").say("The summary").say("Three");
        ma::AgentOptions options{model};
        options.tools = {ma::Tool("look", "", [] {
            ma::ToolResult result("Seen");
            result.details = {{"count", 1}};
            return result;
        })};
        options.project_context = [](const ma::CancelToken&) { return "The project"; };
        options.compaction.keep_messages = 1;
        ma::Agent agent(options, std::move(*session));
        const std::string first = agent.prompt("Look").message.id;
        expect(agent.prompt("More") && agent.branch(first) && agent.compact() && agent.prompt("Again"),
               "an agent can use it");
        before = contents(agent.session());
    }
    const ma::Result<ma::Session> reopened = ma::Session::open(open());
    expect(reopened && contents(*reopened) == before, "a session opens as it was left");
    return faults;
}
