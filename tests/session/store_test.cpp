#include <sstream>

#include "../support/support.hpp"

TEST_CASE("the lines of a file open to the same session from a host's store") {
    const fs::path file = fs::path(__FILE__).parent_path() / "format-1.jsonl";
    Lines store;
    std::istringstream in(read_file(file));
    for (std::string line; std::getline(in, line);) store.lines.push_back(line);
    CHECK(describe(store.open().messages()) == describe(must(ma::Session::snapshot(file)).messages()));
    CHECK(store.open().path().empty());
    CHECK(!ma::Session::open(std::unique_ptr<ma::SessionStore>()));
}

TEST_CASE("a store is synced once a turn, before the turn's end is told") {
    Lines store;
    Rig rig(nullptr, store.open());
    rig.agent.on<ma::TurnEnd>([&](const auto&) { CHECK(store.synced == store.lines.size()); });
    rig.model->reply({echo("a"), echo("b")}).reply({echo("c")}).say("Done");
    CHECK(rig.agent.prompt("Go"));
    CHECK(store.syncs == 3);
}

TEST_CASE("a message goes to JSON and back") {
    std::vector<ma::Message> messages =
        must(ma::Session::snapshot(fs::path(__FILE__).parent_path() / "format-1.jsonl")).messages();
    messages.push_back({ma::Role::user, {ma::ToolResultBlock{"a", "out", true, {}, {{"k", 1}}}}});
    messages.push_back(
        {ma::Role::assistant, {}, "id", 1.5, "refusal", "why", "m", {1, 2, 3, 4}, "box", "asked"});
    for (const ma::Message& message : messages) {
        const ma::Message back = must(ma::Message::from_json(Json::parse(message.to_json().dump())));
        CHECK(describe({back}) == describe({message}));
        CHECK(back.stop_details + back.container + back.requested_model ==
              message.stop_details + message.container + message.requested_model);
    }
    CHECK(must(ma::Message::from_json({{"role", "user"}, {"content", "Hi"}})).text() == "Hi");
    for (const char* bad : {"5", R"({"role":"system","content":"x"})", R"({"role":"user"})",
                            R"({"role":"user","content":[1]})"}) {
        CHECK(!ma::Message::from_json(Json::parse(bad)));
    }
}
