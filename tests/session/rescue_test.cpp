#include "../support/support.hpp"

namespace {

using Meddle = std::function<void(const TempDir& dir, const fs::path& file)>;

// An agent whose tool does something to the session's file.
struct Meddling {
    Meddling() {
        rig.agent.add_tool("meddle", "", [this] {
            meddle(dir, dir / "saved/s.jsonl");
            return "MEDDLED";
        });
    }

    void run(const Meddle& given) {
        meddle = given;
        rig.model->reply({echo("EARLIER")}).call("meddle").reply({echo("LATER")}).say("Done");
        REQUIRE(rig.agent.prompt("THE-TASK"));
        const ma::Session saved = must(ma::Session::snapshot(rig.agent.session().path()));
        CHECK(describe(saved.messages()) == describe(rig.agent.messages()));
        CHECK(saved.entries().size() == 8);
        CHECK(ma::Session::open(rig.agent.session().path()).error().kind == ma::ErrorKind::busy);
    }

    TempDir dir;
    Meddle meddle;
    Rig rig{nullptr, must(ma::Session::open(dir / "saved/s.jsonl"))};
};

}  // namespace

TEST_CASE("a file that is removed or shortened during a run is saved again, with a warning") {
    const Meddle meddles[] = {
        [](const TempDir& dir, const fs::path& file) {
            fs::rename(file, dir / "old");  // Windows may keep an open file's name until it is closed
            fs::remove(dir / "old");
            fs::remove_all(dir / "saved");
        },
        [](const TempDir& dir, const fs::path& file) { fs::rename(file, dir / "old"); },
        [](const TempDir& /*dir*/, const fs::path& file) { fs::resize_file(file, 0); },
        [](const TempDir& /*dir*/, const fs::path& file) {
            fs::resize_file(file, read_file(file).size() - 30);
        },
        [](const TempDir& dir, const fs::path& file) {
            fs::rename(file, dir / "old");
            dir.write("saved/s.jsonl", dir.read("old").substr(0, dir.read("old").find('\n') + 1));
        }};
    for (const Meddle& meddle : meddles) {
        CAPTURE(&meddle - meddles);
        Meddling meddling;
        meddling.run(meddle);
        CHECK(meddling.rig.agent.session().path() == meddling.dir / "saved/s.jsonl");
        CHECK(meddling.rig.all<ma::Warning>().size() == 1);
    }
}

TEST_CASE_FIXTURE(Meddling, "a file that is replaced by its copy goes on") {
    run([](const TempDir& in, const fs::path& file) {
        fs::rename(file, in / "old");
        in.write("saved/s.jsonl", in.read("old"));
    });
    CHECK(rig.agent.session().path() == dir / "saved/s.jsonl");
}

TEST_CASE("what someone else has written is left alone, and the session goes to a new file") {
    const std::string foreign = R"({"id":"theirs","type":"user","data":{"content":"x"}})"
                                "\n";
    for (const auto& change :
         {std::pair("notes\n"s, std::ios::trunc), {foreign, std::ios::trunc}, {foreign, std::ios::app}}) {
        CAPTURE(change.first);
        Meddling meddling;
        meddling.run([&](const TempDir& dir, const fs::path& file) {
            std::ofstream(file, std::ios::binary | change.second) << change.first;
            dir.write("expected", read_file(file));
        });
        CHECK(meddling.dir.read("saved/s.jsonl") == meddling.dir.read("expected"));
        CHECK(
            has(meddling.rig.all<ma::Warning>().at(0).message, meddling.rig.agent.session().path().string()));
    }
}

TEST_CASE("a change of the working directory is not taken for a lost file") {
    const TempDir dir;
    const fs::path before = fs::current_path();
    fs::current_path(dir.path());
    ma::Session session = must(ma::Session::open("s.jsonl"));
    fs::current_path(before);
    must(session.append(user("Here")));
    CHECK((session.warnings().empty() && has(dir.read("s.jsonl"), "Here")));
}

TEST_CASE("a folder that is made for sessions ignores itself in git, and no other is touched" * needs_git()) {
    const TempDir dir;
    dir.shell("git init -q . && mkdir theirs");
    must(must(ma::Session::create(dir / "a/ours")).append(user("Hi")));
    dir.shell("test -z \"$(git status --porcelain)\" && git clean -fd a && ls a/ours/*.jsonl");
    must(ma::Session::create(dir / "theirs"));
    CHECK(!fs::exists(dir / "theirs/.gitignore"));
}

namespace {

// About 12 MB, of which all but the last exchange has been summarised.
std::string long_session() {
    std::string text = "\xEF\xBB\xBF";
    for (int i = 0; i < 120; ++i) {
        const std::string id = std::to_string(i);
        text += Json{{"id", "u" + id}, {"type", "user"}, {"data", {{"content", id + repeat("x", 100000)}}}}
                    .dump() +
                "\r\n\n";
        text += Json{{"id", "a" + id}, {"type", "assistant"}, {"data", {{"content", "Ok"}}}}.dump() + "\n";
        const Json data = {{"type", "compaction"}, {"summary", "S" + id}, {"first_kept_id", "u" + id}};
        if (i % 10 == 9) text += Json{{"id", "m" + id}, {"type", "meta"}, {"data", data}}.dump() + "\n";
    }
    return text;
}

}  // namespace

TEST_CASE("old entries are read again only when they are asked for, from a store that can seek") {
    struct Store : ma::SessionStore {
        ma::Result<> load(const std::function<void(std::string_view)>& take) override {
            std::istringstream in(long_session());
            for (std::string text; std::getline(in, text);) take(lines.emplace_back(text));
            return {};
        }
        ma::Result<> append(const Strings& /*lines*/) override { return ma::Error{}; }
        bool can_seek() const override { return seeks; }
        ma::Result<std::string> line(std::uint64_t number) override {
            ++reads;
            return is_down ? ma::Result<std::string>(ma::Error{ma::ErrorKind::file, "Down"})
                           : lines.at(number);
        }
        Strings lines;
        bool seeks = false, is_down = false;
        int reads = 0;
    };
    ma::Session whole = must(ma::Session::open(std::make_unique<Store>()));
    auto owned = std::make_unique<Store>();
    Store& store = *owned;
    store.seeks = true;
    ma::Session lazy = must(ma::Session::open(std::move(owned)));
    CHECK((describe(lazy.messages()) == describe(whole.messages()) && store.reads == 0));
    store.is_down = true;
    CHECK((!lazy.branch("a15") && lazy.leaf() == "m119" && lazy.messages().size() == 3));
    store.is_down = false;
    for (const char* id : {"a15", "u0", "m9", "a118"}) {
        CHECK((lazy.branch(id) && whole.branch(id)));
        CHECK(describe(lazy.messages()) == describe(whole.messages()));
    }
    CHECK((store.reads > 0 && store.reads < 40));
    CHECK(lazy.entries().at(0).message.text() == whole.entries().at(0).message.text());
}

TEST_CASE("a long session is saved again whole if its file is removed, and says what an emptied file cost") {
    const TempDir dir;
    ma::Session session = must(ma::Session::open(dir.write("s.jsonl", long_session())));
    for (int times = 0; times < 2; ++times) {
        fs::remove(dir / "s.jsonl");
        must(session.append(user("More")));
        const std::vector<ma::SessionEntry> saved = must(ma::Session::snapshot(session.path())).entries();
        CHECK((saved.at(2).message.text() == "1" + repeat("x", 100000) &&
               saved.size() == session.entries().size()));
    }
    fs::resize_file(session.path(), 0);
    must(session.append(user("More")));
    CHECK(has(session.warnings().back(), "old entries that only the file had"));
    CHECK(describe(must(ma::Session::snapshot(session.path())).messages()) == describe(session.messages()));
}
