// A change loses nothing that someone else writes at the same time, and reaches the file that it names.
#include "files.hpp"

namespace {

// Lets another program write between a tool's read and its write.
struct Overtaken : ma::Workspace {
    using Workspace::Workspace;
    ma::Result<> write(const std::string& path, std::string_view bytes,
                       const ma::CancelToken& cancel) override {
        std::ofstream(fs::u8path(path), std::ios::binary) << "what the user has just saved";
        return Workspace::write(path, bytes, cancel);
    }
};

}  // namespace

TEST_CASE("agents that edit different lines of one file lose none of them") {
    const TempDir dir;
    std::string content;
    for (int line = 0; line < 120; ++line) content += "<" + std::to_string(line) + " old>\n";
    dir.write("f", content);
    const auto memory = std::make_shared<MemoryWorkspace>();
    memory->files["/f"] = content;
    bool in_memory = false;
    SUBCASE("each with a workspace of its own") {}
    SUBCASE("in one workspace of the host's") { in_memory = true; }

    const auto edit_every_third = [&](int first) {
        const ma::Tools tools = in_memory ? ma::coding_tools(memory) : ma::coding_tools(dir.path());
        for (int line = first; line < 120; line += 3) {
            const std::string old_text = "<" + std::to_string(line) + " old>";
            (*tools.find("edit"))({{"path", "f"}, {"old_text", old_text}, {"new_text", "new"}});
        }
    };
    std::thread second(edit_every_third, 1);
    std::thread third(edit_every_third, 2);
    edit_every_third(0);
    second.join();
    third.join();
    CHECK((in_memory ? memory->files["/f"] : dir.read("f")) == repeat("new\n", 120));
}

TEST_CASE("an abort ends the wait for a file's lock") {
    const TempDir dir;
    dir.write("f", "old");
    const auto workspace = ma::local_workspace(dir.path());
    const std::shared_ptr<void> held = must(workspace->lock(workspace->resolve("f"), {}));
    ma::ToolContext context;
    context.cancel.cancel();
    CHECK(workspace->lock(workspace->resolve("f"), context.cancel).error().kind == ma::ErrorKind::aborted);
}

TEST_CASE("what another program writes between the read and the write is kept") {
    const TempDir dir;
    SUBCASE("a new file") {}
    SUBCASE("an old file") { dir.write("f", "old"); }
    SUBCASE("a file with a hard link") { fs::create_hard_link(dir.write("f", "old"), dir / "twin"); }
    const ma::Tools tools = ma::coding_tools(std::make_shared<Overtaken>(ma::local_workspace(dir.path())));
    const ma::ToolResult result = (*tools.find("write"))({{"path", "f"}, {"content", "mine"}});
    CHECK(has(result.output, "another program has just changed f"));
    CHECK(dir.read("f") == "what the user has just saved");
}

TEST_CASE("a path through a missing folder names the file that it leads to") {
    const TempDir dir;
    dir.write("config.h", "old");
    for (const bool confined : {false, true}) {
        const auto workspace = ma::local_workspace(dir.path(), {confined});
        for (const char* path : {"build/../config.h", "a/./b/../../config.h"})
            CHECK(workspace->resolve(path) == workspace->resolve("config.h"));
    }
    const ma::ToolResult result =
        ma::write_tool(dir.path())({{"path", "build/../config.h"}, {"content", "new"}});
    CHECK(result.details["created"] == false);
    CHECK(!fs::exists(dir / "build"));
}

TEST_CASE("a link is followed after a missing folder, and also if it leads nowhere" * needs_links()) {
    const TempDir dir;
    dir.write("sub/real", "");
    dir.link("near", "sub");
    dir.link("dangling", "gone/../near/later");
    const auto workspace = ma::local_workspace(dir.path());
    CHECK(workspace->resolve("gone/../near/real") == (dir / "sub/real").u8string());
    CHECK(workspace->resolve("dangling") == (dir / "sub/later").u8string());
}
