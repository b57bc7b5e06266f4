#include <sstream>

#include "../../recipes/store_check.hpp"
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

TEST_CASE("a host's own entries are saved and never sent, also from another thread during a run") {
    Lines store;
    must(store.open().append_custom({{"title", "Mine"}}));
    Rig rig(nullptr, store.open());
    rig.agent.on<ma::ToolCallEnd>([&](const auto&) { must(rig.agent.append_custom("Between results")); });
    std::thread other([&] {
        for (int i = 0; i < 20; ++i) (void)rig.agent.append_custom(i);
    });
    rig.model->reply({echo("a"), echo("b")}).say("Done");
    CHECK(rig.agent.prompt("Go"));
    other.join();
    const ma::Session reopened = store.open();
    CHECK(outline(reopened.messages()) ==
          Strings{"user:Go", "assistant:<echo><echo>", "user:[a][b]", "assistant:Done"});
    CHECK(reopened.entries().size() == 5 + 23);
    CHECK((reopened.entries().at(0).type == "custom" && reopened.entries().at(0).data["title"] == "Mine"));
}

TEST_CASE("the checks for stores pass a good one, and fail one that sorts or rewrites its lines") {
    const auto faults_if = [](const std::function<void(Strings&)>& damage) {
        Lines kept;
        return check_store([&] { return damage(kept.lines), kept.store(); });
    };
    CHECK(faults_if([](Strings&) {}) == Strings{});
    CHECK(faults_if([](Strings& lines) { std::sort(lines.begin(), lines.end()); }).size() == 1);
    CHECK(faults_if([](Strings& lines) {
              for (std::string& line : lines) line = Json::parse(line).dump();
          }).size() == 1);
}

TEST_CASE("a sync that has failed is tried again") {
    Lines store;
    store.fails = [calls = 0]() mutable { return ++calls == 3; };  // after the prompt and the reply
    Rig rig(nullptr, store.open());
    rig.model->say("Done");
    CHECK(!rig.agent.prompt("Go"));
    CHECK(store.synced == 2);
}

TEST_CASE("compact() fails only if it has changed nothing") {
    for (const int failing : {1, 2}) {  // the append, or the sync
        Lines store;
        Rig rig([](ma::AgentOptions& options) { options.compaction.keep_messages = 1; }, store.open());
        rig.model->say("One").say("Two").say("SUM");
        CHECK((rig.agent.prompt("A") && rig.agent.prompt("B")));
        store.fails = [calls = 0, failing]() mutable { return ++calls == failing; };
        const bool compacted = static_cast<bool>(rig.agent.compact());
        CHECK(compacted == (failing == 2));
        CHECK(has(describe(rig.agent.messages()), "SUM") == compacted);
        CHECK(rig.all<ma::Warning>().size() == (compacted ? 1 : 0));
    }
}

TEST_CASE("a result that the store has failed to take is saved as soon as the store works again") {
    for (const int failures : {1, 3}) {
        Lines store;
        Rig rig(nullptr, store.open());
        store.fails = [calls = 0, failures]() mutable {
            ++calls;
            return calls > 2 && calls <= 2 + failures;
        };
        rig.model->reply({echo("a"), echo("b")}).say("Done");
        CHECK(rig.agent.prompt("Go").error->kind == ma::ErrorKind::file);
        CHECK(store.lines.size() == (failures == 1 ? 4 : 2));
        CHECK(rig.agent.resume());
        CHECK(has(outline(store.open().messages()).at(2), "[a][!This call had not begun"));
        CHECK(rig.echoed == Strings{"a"});
    }
}

TEST_CASE("a result that the store never takes does not stop the next run") {
    Lines store;
    Rig rig(nullptr, store.open());
    store.fails = [calls = 0]() mutable {
        ++calls;
        return calls == 3 || calls == 4 || calls == 6;  // 5 is a sync
    };
    rig.model->reply({echo("a")}).say("Done");
    CHECK((!rig.agent.prompt("Go") && rig.agent.resume()));
    CHECK(has(outline(rig.agent.messages()).at(2), "unknown"));
}

TEST_CASE("no reader waits while the store appends or syncs") {
    Lines store;
    Rig rig(
        [](ma::AgentOptions& options) {
            options.approve = [](const ma::Approval& approval) { approval.defer(); };
        },
        store.open());
    // As in a store that hands its work to a main loop, the write goes on only when the reader is done.
    int reads = 0;
    store.fails = [&] {
        std::thread([&] {
            const ma::Session& session = rig.agent.session();
            CHECK(rig.agent.context_size().tokens > 0);
            CHECK(rig.agent.messages().size() <= 2);
            CHECK(session.waiting().size() <= 1);
            CHECK(session.entries().size() == store.lines.size());
            CHECK(session.tree().size() == store.lines.size());
            CHECK(session.usage().total() == 0);
            CHECK(must(session.fork()).leaf() == session.leaf());
            CHECK(session.warnings().empty());
            ++reads;
        }).join();
        return false;
    };
    rig.model->reply({echo("a")});
    CHECK(rig.agent.prompt("Go").reason == ma::EndReason::paused);
    CHECK(reads == 4);
}

TEST_CASE("what is saved beside a message outlives reopening and a fork, whatever its key") {
    Lines store;
    store.lines = {
        R"({"id":"1","type":"user","data":{"content":"Hi","author":"user","of_a_later_version":[1]}})"};
    Lines copy;
    must(store.open().fork(copy.open()));
    CHECK(copy.open().entries().at(0).data == Json::parse(R"({"of_a_later_version":[1]})"));
}
