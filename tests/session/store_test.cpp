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
