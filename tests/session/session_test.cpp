#include "../support/server.hpp"

namespace {

std::string line(const std::string& id, const Json& parent, const std::string& text) {
    return Json{{"id", id}, {"parent_id", parent}, {"type", "user"}, {"data", {{"content", text}}}}.dump() +
           "\n";
}

struct Folder {
    TempDir dir;
    ma::Result<ma::Session> open() const { return ma::Session::open(dir / "s.jsonl"); }
    ma::Session holding(const std::string& content) const {
        dir.write("s.jsonl", content);
        return must(open());
    }
};

const fs::path fixture = fs::path(__FILE__).parent_path() / "format-1.jsonl";

}  // namespace

TEST_CASE_FIXTURE(Folder, "appended messages make the context, in memory and after reopening") {
    ma::Message reply = assistant({thinking("sig"), ma::TextBlock{"Hm", Json::array({{{"url", "u"}}})},
                                   use("a", {{"k", 1}}, "1"), use("b", "{cut", "2")},
                                  "tool_use");
    reply.model = "m";
    reply.usage = {1, 2, 3, 4};
    const ma::Message answers{
        ma::Role::user,
        {ma::ToolResultBlock{"1", "out", false, {{tiny_png, "image/png"}}, {{"d", 1.5}}},
         ma::ToolResultBlock{"2", "bad", true}, ma::TextBlock{"And"}}};
    std::string before;
    for (const bool on_disk : {false, true}) {
        ma::Session session = on_disk ? must(open()) : ma::Session();
        for (const ma::Message& message : {user("Go\n\0"s), reply, answers})
            CHECK(must(session.append(message)).size() == 12);
        CHECK(outline(session.messages()) ==
              Strings{"user:Go\n\0"s, "assistant:~Hm<a><b>", "user:[out][!bad]", "user:And"});
        CHECK(session.entries().size() == 5);
        CHECK(session.messages()[2].id == session.entries()[3].id);
        CHECK(session.path().empty() == !on_disk);
        before = describe(session.messages());
    }
    CHECK(describe(must(open()).messages()) == before);
}

TEST_CASE("a file of format 1 opens to the context that it has always had") {
    const ma::Session session = must(ma::Session::snapshot(fixture));
    CHECK(session.warnings().empty());
    CHECK(describe(session.messages()) == read_file(fs::path(fixture).replace_extension(".context")));
}

TEST_CASE_FIXTURE(Folder, "a branch writes nothing, and lasts once work has gone on from it") {
    {
        ma::Session session = holding(line("a", nullptr, "A") + line("b", "a", "B\n  " + repeat("é", 100)));
        const std::string before = dir.read("s.jsonl");
        CHECK(has(session.branch("zz").error().message, "no entry with the id \"zz\""));
        must(session.branch("a"));
        CHECK(session.leaf() == "a");
        CHECK(dir.read("s.jsonl") == before);
        must(session.append(user("C")));
    }
    ma::Session session = must(open());
    CHECK(outline(session.messages()) == Strings{"user:A", "user:C"});
    const std::vector<ma::TreeNode> tree = session.tree();
    CHECK((must(session.entry(tree.at(1).id)).parent_id == tree[0].id && !session.entry("") &&
           !session.entry("x")));
    CHECK(tree[0].children == std::vector<std::size_t>{1, 2});
    CHECK((!tree[0].parent && tree[2].parent == 0));
    CHECK(tree[1].data_preview == "B " + repeat("é", 78));
    must(session.branch(""));
    must(session.append(user("Root")));
    CHECK(outline(must(ma::Session::snapshot(session.path())).messages()) == Strings{"user:Root"});
}

TEST_CASE_FIXTURE(
    Folder, "replace_messages lasts, writes only what changes, and drops the thinking that it outdates") {
    ma::Session session = must(open());
    const auto saved = [&] { return outline(must(ma::Session::snapshot(session.path())).messages()); };
    std::vector<ma::Message> messages = {user("1"), assistant({thinking("s"), ma::TextBlock{"2"}}), user("3"),
                                         assistant({thinking("s"), ma::TextBlock{"4"}})};
    must(session.replace_messages(messages));
    messages[2] = user("changed");
    must(session.replace_messages(messages));
    CHECK(saved() == Strings{"user:1", "assistant:~2", "user:changed", "assistant:4"});
    CHECK(session.entries().size() == 7);
    for (const int details : {1, 2})
        must(
            session.replace_messages({{ma::Role::user, {ma::ToolResultBlock{"a", "", false, {}, details}}}}));
    CHECK(session.messages().at(0).content.at(0).get_if<ma::ToolResultBlock>()->details == 2);
    must(session.replace_messages({}));
    CHECK(saved().empty());
}

TEST_CASE_FIXTURE(Folder,
                  "continue_recent takes the newest session, and list_sessions gives all, newest first") {
    const fs::path folder = dir / "a/b";
    CHECK(must(ma::list_sessions(folder)).empty());
    const fs::path first = must(ma::Session::continue_recent(folder)).path();
    const fs::path second = dir.write("a/b/0.jsonl", line("a", nullptr, "A") + line("b", "a", "B"));
    fs::last_write_time(dir.write("a/b/other.jsonl", "{}\n"), fs::last_write_time(second) - 2h);
    fs::last_write_time(first, fs::last_write_time(second) - 1h);
    dir.write("a/b/notes.txt", "");
    CHECK(must(ma::Session::continue_recent(folder)).path() == second);
    const std::vector<ma::SessionInfo> sessions = must(ma::list_sessions(folder));
    REQUIRE(sessions.size() == 2);
    CHECK((sessions[0].path == second && sessions[0].entry_count == 2 && sessions[1].entry_count == 0));
    CHECK(sessions[0].modified - sessions[1].modified == doctest::Approx(3600).epsilon(0.001));
    CHECK(must(ma::Session::create(folder)).path() != first);
}

TEST_CASE_FIXTURE(Folder, "there is one writer at a time, and reading needs no lock") {
    {
        const ma::Session writer = holding(line("a", nullptr, "A"));
        CHECK(open().error().kind == ma::ErrorKind::busy);
        CHECK(has(open().error().message, "in use"));
        ma::Session copy = must(ma::Session::snapshot(writer.path()));
        must(copy.append(user("Only here")));
    }
    CHECK(must(open()).entries().size() == 1);
}

TEST_CASE_FIXTURE(Folder, "a file that is no session is refused and left alone") {
    for (const std::string& content :
         {"notes\n"s, "notes"s, "{\"name\": \"pkg\"}"s, "{\"id\":\"1\"}"s, "{\n  \"id\": \"1\"\n}\n"s,
          "\0\0\0"s, "{\"id\":\"1\",\"type\":\"message\"}\n"s, "{\"id\":\"1\",\"type\":\"user\"}\n"s}) {
        dir.write("s.jsonl", content);
        CHECK(has(open().error().message, "s.jsonl is not a session file"));
        CHECK(dir.read("s.jsonl") == content);
    }
    CHECK(has(ma::Session::open(dir.path()).error().message, "directory"));
    CHECK(has(ma::Session::create(dir / "s.jsonl/sub").error().message, "Not a directory"));
}

TEST_CASE_FIXTURE(Folder, "a minimal file with a BOM, CRLF, blank lines and unknown things opens") {
    const ma::Session session = holding(
        "\xEF\xBB\xBF{\"id\":\"1\",\"type\":\"user\",\"data\":{\"content\":\"A\"},\"new\":1}\r\n \r\n"
        "{\"id\":\"2\",\"type\":\"future\"}\r\n{\"id\":\"3\",\"type\":\"assistant\",\"data\":{\"content\":"
        "\"B\",\"usage\":7}}");
    CHECK(outline(session.messages()) == Strings{"user:A", "assistant:B"});
    CHECK(session.warnings().empty());
}

TEST_CASE_FIXTURE(
    Folder, "a damaged line is reported once by its number, and its children join the entry before it") {
    Rig rig(nullptr, holding(line("a", nullptr, "A") + "\0\0garbage\n"s + line("x", nullptr, "Aside") +
                             line("c", "b", "C")));
    CHECK(outline(rig.agent.messages()) == Strings{"user:A", "user:C"});
    rig.model->say("1").say("2");
    rig.agent.prompt("Go");
    rig.agent.prompt("Again");
    REQUIRE(rig.all<ma::Warning>().size() == 1);
    CHECK(has(rig.all<ma::Warning>()[0].message, "line 2 is damaged"));
    CHECK(has(dir.read("s.jsonl"), "garbage"));
}

TEST_CASE_FIXTURE(Folder, "only a last line that merely ends too soon is cut off") {
    const std::string whole = line("a", nullptr, "A");
    const std::string with_cr = whole.substr(0, whole.size() - 1) + "\r";
    dir.write("s.jsonl", with_cr + with_cr);
    CHECK(has(open().error().message, "not a session file"));
    must(holding(whole + R"({"id":"b","type":"user","data":{"content":"TYPO"},})").append(user("Next")));
    CHECK(has(dir.read("s.jsonl"), "TYPO"));
    must(holding(whole + "\0\0\0"s).append(user("Next")));
    CHECK(must(open()).warnings().empty());
}

TEST_CASE_FIXTURE(Folder, "junk between two entries does not pull a later orphan back to it") {
    const ma::Session session =
        holding(line("a", nullptr, "A") + "junk\n" + line("b", "a", "B") + line("d", "c", "D"));
    CHECK(outline(session.messages()) == Strings{"user:A", "user:B", "user:D"});
    CHECK(session.warnings().size() == 2);
}

TEST_CASE_FIXTURE(Folder, "cycles, repeated ids and any depth neither hang nor crash") {
    CHECK(outline(holding(line("a", "b", "A") + line("b", "a", "B") + line("b", "b", "C") +
                          repeat("[", 100000) + "\n")
                      .messages()) == Strings{"user:A", "user:B", "user:C"});
    const ma::Session deep =
        holding(repeat("{\"id\":\"a\",\"type\":\"user\",\"data\":{\"content\":\"x\"}}\n", 30000));
    CHECK(deep.messages().size() == 30000);
    CHECK(deep.tree().back().parent == 29998);
}

TEST_CASE_FIXTURE(Folder, "JSON too deep to be read back is not written") {
    const Json deep = Json::parse(repeat("[", 300) + repeat("]", 300));
    CHECK(!must(open()).append(assistant({ma::OpaqueBlock{deep}})));
    CHECK(dir.read("s.jsonl").empty());
}

TEST_CASE_FIXTURE(
    Folder,
    "a file cut at any byte opens, holds every whole entry, takes an append and gives a valid request") {
    const std::string whole = read_file(fixture);
    std::atomic<int> invalid{0};
    Server server;
    server.fallback = [&](Peer& peer, const Seen& seen) {
        invalid += broken_rule(seen.body()).empty() ? 0 : 1;
        respond(200, R"({"content":"Ok","stop_reason":"end_turn"})")(peer, seen);
    };
    const auto provider = ma::anthropic_provider(server.options());
    for (std::size_t size = 0; size <= whole.size(); ++size) {
        CAPTURE(size);
        ma::Session session = holding(whole.substr(0, size));
        const std::string with_next =
            whole.substr(0, size + 1);  // a line that lacks only its newline is whole
        const auto entries = static_cast<std::size_t>(std::count(with_next.begin(), with_next.end(), '\n'));
        REQUIRE(session.entries().size() == entries);
        must(session.append(user("Next")));
        const ma::Session reread = must(ma::Session::snapshot(session.path()));
        REQUIRE(reread.entries().size() == entries + 1);
        REQUIRE(reread.warnings().empty());
        must(provider->complete({"m", "", reread.messages(), {}}, {}));
    }
    CHECK(invalid == 0);
}

TEST_CASE_FIXTURE(Folder, "each message is in the file before anything depends on it") {
    Rig rig(nullptr, must(open()));
    rig.model
        ->then([&](const auto&, const auto&) {
            CHECK(has(dir.read("s.jsonl"), "PROMPT"));
            return assistant({echo("x")});
        })
        .say("Done");
    rig.agent.on<ma::ToolCallStart>([&](const auto&) { CHECK(has(dir.read("s.jsonl"), "\"tool_use\"")); });
    rig.agent.on<ma::ToolCallEnd>([&](const auto&) { CHECK(has(dir.read("s.jsonl"), "\"tool_result\"")); });
    CHECK(rig.agent.prompt("PROMPT"));
}

TEST_CASE_FIXTURE(Folder, "a discarded Json in details is saved as null") {
    const Json discarded = Json::parse("{", nullptr, false);
    must(must(open()).append(
        {ma::Role::user, {ma::ToolResultBlock{"a", "out", false, {}, {{"k", discarded}}}}}));
    const ma::Session session = must(open());
    CHECK(session.warnings().empty());
    CHECK(session.messages().at(0).content.at(0).get_if<ma::ToolResultBlock>()->details.dump() ==
          R"({"k":null})");
}

TEST_CASE_FIXTURE(Folder, "a hand-edited block that cannot be read gets a warning") {
    const auto warnings_for = [&](const char* type, const char* content) {
        const Json data = {{"tool_use_id", "a"}, {"content", Json::parse(content)}};
        return holding(Json{{"id", "1"}, {"type", type}, {"data", data}}.dump()).warnings();
    };
    for (const char* content :
         {R"(["bare"])", R"([{"text":"no type"}])", R"([{"type":"text","txt":"typo"}])"}) {
        CHECK(has(warnings_for("user", content).at(0), "line 1 has a block that cannot be read"));
    }
    CHECK(warnings_for("tool_result", R"([{"type":"document"}])").size() == 1);
    CHECK(warnings_for("tool_result", "42").size() == 1);
    CHECK(warnings_for("user", R"([{"type":"document"}])").empty());
}

TEST_CASE("a session knows what failed attempts, summaries and tools have cost") {
    Lines store;
    Rig rig([](ma::AgentOptions& options) { options.compaction.keep_messages = 1; }, store.open());
    rig.agent.add_tool("delegate", "", [] {
        ma::ToolResult result("Done");
        result.usage = {1000};
        return result;
    });
    const auto costing = [](ma::Message reply, std::int64_t tokens) {
        reply.usage = {tokens, 1, 2, 3};
        return [reply](const auto&, const auto&) { return reply; };
    };
    ma::Error broken{ma::ErrorKind::network, "Cut"};
    broken.usage = {20000};
    rig.model->then(costing(assistant({}, "tool_use"), 1))
        .then(costing(assistant({use("delegate")}, "tool_use"), 10));
    rig.model->fail(broken)
        .then(costing(assistant({}), 100))
        .then(costing(assistant({ma::TextBlock{"SUM"}}), 300000));
    CHECK(!rig.agent.prompt("Go"));
    must(rig.agent.append_custom({{"spent", {{"input_tokens", 7}}}}));
    CHECK((!rig.agent.compact() && rig.agent.compact()));
    const ma::Usage usage = store.open().usage();
    CHECK((usage.input == 321111 && usage.output == 4 && usage.cache_read == 8 && usage.cache_write == 12));
}

TEST_CASE("a session that goes on in another folder warns the user, and tells the model once") {
    const TempDir first, second;
    Lines store;
    std::size_t warnings = 0;
    for (const TempDir* dir : {&first, &first, &second, &second}) {
        Rig rig([&](ma::AgentOptions& options) { options.tools = ma::coding_tools(dir->path()); },
                store.open());
        rig.model->say("Ok");
        CHECK(rig.agent.prompt("Go"));
        warnings += rig.all<ma::Warning>().size();
        CHECK(fs::equivalent(ma::Path(rig.agent.session().folder()), dir->path()));
    }
    const std::vector<ma::Message> messages = store.open().messages();
    CHECK((warnings == 1 && messages.size() == 9 &&
           has(messages[5].text(), second.path().filename().u8string())));
}

TEST_CASE("a file with a date in the future does not stay the newest") {
    const TempDir dir;
    dir.write("dated.jsonl", R"({"id":"1","type":"user","data":{"content":"x"},"timestamp":5})");
    dir.write("wrong-clock.jsonl", R"({"id":"1","type":"user","data":{"content":"x"},"timestamp":9e9})");
    for (const char* name : {"dated.jsonl", "wrong-clock.jsonl"})
        fs::last_write_time(dir / name, fs::file_time_type::clock::now() + 9000h);
    must(must(ma::Session::open(dir / "recent.jsonl")).append(user("Hi")));
    CHECK(must(ma::Session::continue_recent(dir.path())).path().filename() == "recent.jsonl");
    CHECK(must(ma::session_files(dir.path())).at(1).modified == 5);
}

TEST_CASE("an audit saves the settings of each run") {
    Rig rig([](ma::AgentOptions& options) { options.audit = true; });
    rig.model->say("One").say("Two");
    rig.agent.prompt("A");
    rig.agent.set_system_prompt("Be odd");
    rig.agent.prompt("B");
    const Json settings = rig.agent.session().entries().at(3).data;
    CHECK((settings["system_prompt"] == "Be odd" && settings["tools"][0]["name"] == "echo"));
}

TEST_CASE("a fork is a copy of one branch, in any store, and goes its own way") {
    Rig rig([](ma::AgentOptions& options) {
        options.compaction.keep_messages = 1;
        options.project_context = [](const auto&) { return "THE-RULES"; };
    });
    rig.model->say("Left behind").say("One").say("Two").say("SUM");
    rig.agent.prompt("Dead end");
    must(rig.agent.branch(""));
    const std::string first = rig.agent.prompt("A").message.id;
    CHECK((rig.agent.prompt("B") && rig.agent.compact()));
    const ma::Session& original = rig.agent.session();
    Lines store;
    must(must(original.fork(store.open())).append(user("Only here")));
    std::vector<ma::Message> copied = store.open().messages();
    copied.pop_back();
    CHECK(describe(copied) == describe(original.messages()));
    CHECK((has(store.lines.at(0), "THE-RULES") && store.lines.size() == 7));
    CHECK(outline(must(original.fork({}, first)).messages()) == Strings{"user:A", "assistant:One"});
    CHECK((!original.fork(store.open()) && !original.fork({}, "unknown")));
}

TEST_CASE("the newest property of a name holds on every branch, and in a fork") {
    Lines store;
    std::string first_id;
    {
        ma::Session session = store.open();
        must(session.set_property("mode", "old"));
        first_id = must(session.append(user("Hi")));
        must(session.branch(""));
        must(session.set_property("mode", "new"));
    }
    ma::Session session = store.open();
    must(session.branch(first_id));
    CHECK(session.property("mode") == "new");
    CHECK(session.property("other").is_null());
    CHECK(must(session.fork()).property("mode") == "new");
}
