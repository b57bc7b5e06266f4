// The journal, and undo of what a host's tool does in the working folder.
#include "watched.hpp"

static std::uintmax_t size_of_files(const fs::path& folder) {
    std::uintmax_t size = 0;
    for (const auto& entry : fs::recursive_directory_iterator(folder))
        size += entry.is_regular_file() ? entry.file_size() : 0;
    return size;
}

TEST_CASE_FIXTURE(Watched, "undo takes back files that a tool has changed, made, moved or removed") {
    for (const char* name : {"changed", "moved", "old/removed", "file", "case", "same", "100%41 é"})
        put(name, name);
    const FolderTree before = tree_of(project);
    run_tool([&] {
        put("changed", "CHANGED");  // as long as it was
        put("new/deep/made", "x");
        fs::create_directory(project / "empty");
        fs::rename(project / "moved", project / "new/moved");
        fs::rename(project / "case", project / "between");  // in one step, wine would leave the name as it is
        fs::rename(project / "between", project / "CASE");
        fs::remove(project / "old/removed");
        for (const char* name : {"old", "file", "100%41 é"}) fs::remove(project / ma::Path(name));
        put("file/inside", "x");
    });
    const FolderTree after = tree_of(project);
    const ma::Undone undone = must(agent().undo());
    CHECK(changed_since(before) == Strings{});
    CHECK(undone.restored == Strings{"100%41 é", "case", "changed", "file", "moved", "old/removed"});
    CHECK(undone.removed == Strings{"CASE", "empty", "file/inside", "new/deep/made", "new/moved"});
    CHECK(undone.lasting_calls.size() == 1);
    CHECK(undone.warnings == Strings{});
    must(agent().redo());
    CHECK(changed_since(after) == Strings{});
}

TEST_CASE_FIXTURE(Watched, "a wrapper that also changes the file itself is undone whole") {
    put("f", "old");
    const ma::Tool original = ma::write_tool(project);
    agent().add_tool(original.wrap([&](const Json& input, const ma::ToolContext& context) {
        put("f", "checked out");
        ma::ToolResult result = original(input, context);
        put("f", "formatted");
        return result;
    }));
    rig->model->reply({write("f", "new")}).say("Done");
    REQUIRE(rig->agent.prompt("Go"));
    must(agent().undo());
    CHECK(get("f") == "old");
}

TEST_CASE_FIXTURE(Watched,
                  "what the user puts into a new folder stays, and what is in the way holds the undo up") {
    put("file", "old");
    run_tool([&] {
        put("new/made", "x");
        fs::remove(project / "file");
        put("file/made", "x");
    });
    put("new/mine", "mine");
    put("file/mine", "mine");
    CHECK(must(agent().undo({true, false})).conflicts == Strings{"file/mine"});
    const FolderTree after = tree_of(project);
    must(agent().undo({false, true}));
    CHECK(get("file") + get("new/mine") + get("new/made") == "oldmine");
    must(agent().redo());
    CHECK(changed_since(after) == Strings{});
}

TEST_CASE_FIXTURE(Watched, "a file that is too large to copy is left and named, also where it was moved to") {
    journal.max_file_size = 10;
    put("large", repeat("x", 11));
    put("grown", "small");
    put("small", "old");
    run_tool([&] {
        fs::rename(project / "large", project / "moved");
        put("grown", repeat("y", 11));
        put("small", "new");
    });
    CHECK(must(agent().undo({true, true})).restored == Strings{"grown", "small"});
    CHECK(must(agent().undo()).kept == Strings{"grown", "large", "moved"});
    CHECK(get("small") + get("moved") == "old" + repeat("x", 11));
}

TEST_CASE_FIXTURE(Watched,
                  "past the bounds nothing is copied, the user is told once, and write is still undone") {
    for (const char* name : {"a", "b", "sub/c"}) put(name, "SOME-TEXT");
    SUBCASE("files") { journal.max_project_files = 2; }
    SUBCASE("bytes") { journal.max_project_size = 26; }
    work = [&] { put("a", "OTHER-TEXT"); };
    run({use("work"), use("work")});
    rig->model->reply({use("work"), write("new", "")}).say("Done");
    REQUIRE(rig->agent.prompt("Again"));
    REQUIRE(rig->all<ma::Warning>().size() == 1);
    CHECK(has(rig->all<ma::Warning>()[0].message, "Commands cannot be undone"));
    CHECK(size_of_files(root / "journal/versions") == 0);
    const ma::Undone undone = must(agent().undo());
    CHECK(undone.removed == Strings{"new"});
    CHECK(has(undone.warnings.at(0), "not watched"));
}

TEST_CASE_FIXTURE(Watched,
                  "a call that takes the folder past the bounds is undone as far as the old files go") {
    journal.max_project_files = 2;
    put("a", "old");
    put("b", "old");
    run_tool([&] {
        put("a", "new");
        put("packages/one", "");
    });
    CHECK(must(agent().undo()).kept == Strings{"packages"});
    CHECK(get("a") == "old");
}

TEST_CASE_FIXTURE(Watched, "without a journal that can be written, no call changes a file") {
    put("f", "old");
    journal.folder = root.write("a file", "") / "journal";
    work = [&] { put("f", "changed"); };
    run({write("f", "new"), use("work"), use("read", {{"path", "f"}})});
    const std::vector<ma::ToolCallEnd> ends = rig->all<ma::ToolCallEnd>();
    CHECK(has(ends.at(0).output, "Nothing was written, as no copy can be kept"));
    CHECK(has(ends.at(1).output, "did not run, as no copy"));
    CHECK(has(ends.at(2).output, "1: old"));
    CHECK(must(agent().undo()).lasting_calls.empty());
}

TEST_CASE_FIXTURE(Watched, "an emptied journal refuses the undo of older prompts, and serves the next") {
    put("f", "old");
    run({write("f", "first")});
    SUBCASE("between prompts") {
        run_tool([] {});
        fs::remove_all(root / "journal");
    }
    SUBCASE("during a call") {
        run_tool([&] { fs::remove_all(root / "journal"); });
    }
    run_tool([&] { put("f", "second"); });
    must(agent().undo());
    CHECK(get("f") == "first");
    CHECK(agent().undo().error().kind == ma::ErrorKind::not_found);
    CHECK(has(must(agent().undo({false, true})).warnings.back(), "does not have"));
    CHECK(get("f") == "first");
}

TEST_CASE_FIXTURE(Watched, "each version lies under its BLAKE2b hash, and a damaged one is never put back") {
    // The hashes are those of `b2sum -l 160`.
    const std::map<std::string, std::string> hashes = {
        {"", "3345524abf6bbe1809449224b5972c41790b6cf2"},
        {repeat("x", 128), "03dfe65b6fd81239f6c25ce933394264efbec2db"},
        {repeat("é", 150), "e3ac9b674391484aba721ca8b486702418c8d099"}};
    for (const auto& [content, hash] : hashes) put(hash, content);
    run_tool([&] {
        for (const auto& [content, hash] : hashes) put(hash, "new");
    });
    for (const auto& [content, hash] : hashes) {
        REQUIRE(fs::exists(root / ("journal/versions/" + hash)));
        CHECK(root.read("journal/versions/" + hash) == content);
    }
    root.write("journal/versions/" + hashes.at(""), "damaged");
    CHECK(must(agent().undo()).kept == Strings{hashes.at("")});
}

TEST_CASE_FIXTURE(Watched,
                  "past its size the journal drops its oldest versions, but not those of unchanged files") {
    journal.max_size = 400000;
    put("unchanged", "from the start");
    for (int round = 0; round < 40; ++round) {
        // The clock of a file system may stand still for several rounds.
        if (round > 0) {
            for (const auto& record : fs::directory_iterator(root / "journal/records"))
                fs::last_write_time(record.path(), fs::last_write_time(record.path()) - 1h);
        }
        run_tool([&] { put("f", std::to_string(round) + repeat("x", 30000)); });
        CHECK(size_of_files(root / "journal") <= journal.max_size);
    }
    run_tool([&] { fs::remove(project / "unchanged"); });
    CHECK(must(agent().undo()).restored == Strings{"unchanged"});
    CHECK(must(agent().undo()).restored == Strings{"f"});
    int undone = 0;
    while (agent().undo()) ++undone;
    CHECK(undone < 20);
}

TEST_CASE_FIXTURE(
    Watched, "a journal and sessions inside the project are left alone, and the files beside them are not") {
    journal.folder = project / "journal";
    SUBCASE("a folder of sessions") { session_file = project / "chats/one.jsonl"; }
    SUBCASE("a session at the top") { session_file = project / "one.jsonl"; }
    put("chats/notes", "old");
    run_tool([&] {
        must(rig->agent.append_custom("during the call"));
        put("chats/notes", "new");
    });
    CHECK(must(agent().undo()).restored == Strings{"chats/notes"});
    CHECK(rig->agent.session().warnings() == Strings{});
    CHECK(has(read_file(session_file), "during the call"));
}

TEST_CASE_FIXTURE(Watched,
                  "a long first scan is announced and can be aborted, and the call then does not run") {
    for (int i = 0; i < 1000; ++i) put(std::to_string(i), "");
    work = [&] { put("ran", ""); };
    agent().on<ma::Backup>([&](const ma::Backup&) { rig->agent.abort(); });
    rig->model->reply({use("work")});
    CHECK(rig->agent.prompt("Go").reason == ma::EndReason::aborted);
    CHECK(rig->all<ma::Backup>().at(0).files == 1000);
    CHECK(!fs::exists(project / "ran"));
    CHECK(must(agent().undo()).lasting_calls.empty());
}

TEST_CASE_FIXTURE(Watched, "a call that was aborted is undone without force") {
    put("f", "old");
    work = [&] {
        put("f", "half done");
        rig->agent.abort();
    };
    agent();
    rig->model->reply({use("work")});
    CHECK(rig->agent.prompt("Go").reason == ma::EndReason::aborted);
    CHECK(must(agent().undo()).restored == Strings{"f"});
}

static Strings earlier_versions_of(const fs::path& file, const ma::JournalOptions& journal) {
    Strings versions;
    const auto take = [&](std::string_view bytes) {
        versions.emplace_back(bytes);
        return true;
    };
    must(ma::read_earlier_versions(ma::local_workspace()->resolve(file.u8string()), take, journal));
    std::sort(versions.begin(), versions.end());
    return versions;
}

TEST_CASE_FIXTURE(Watched, "the journal tells which versions of a file calls and undos have replaced") {
    put("f", "one");
    CHECK(earlier_versions_of(project / "f", journal) == Strings{});
    run_tool([&] {
        put("f", "two");
        put("new", "made");
    });
    must(agent().undo());
    CHECK(earlier_versions_of(project / "f", journal) == Strings{"one", "two"});
    CHECK(earlier_versions_of(project / "new", journal) == Strings{"", "made"});
}
