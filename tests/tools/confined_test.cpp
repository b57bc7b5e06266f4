#include <fcntl.h>

#include <atomic>

#include "../support/support.hpp"

namespace {

struct Confined {
    Confined() {
        dir.write("out/secret", "SECRET");
        dir.write("root-twin/secret", "SECRET");
        dir.write("root/sub/secret", "harmless");
    }
    ~Confined() {
        CHECK(dir.read("out/secret") == "SECRET");
        CHECK(std::distance(fs::directory_iterator(dir / "out"), {}) == 1);
    }

    ma::ToolResult call(const char* tool, const std::string& path) const {
        Json input = {{"path", path}};
        if (tool == "write"s) input["content"] = "harmless";
        if (tool == "edit"s) input.update({{"old_text", "SECRET"}, {"new_text", "x"}});
        return (*tools.find(tool))(input);
    }

    TempDir dir;
    ma::Tools tools = ma::confined_file_tools(dir / "root");
};

}  // namespace

TEST_CASE_FIXTURE(Confined, "no path and no link leads a confined tool out of its folder" * needs_links()) {
    dir.link("root/up", "../out");
    dir.link("root/far", dir / "out/secret");
    dir.link("root/dangling", "../out/new");
    dir.link("root/chain", "dangling");
    for (const std::string& path :
         {"../out/secret"s, "sub/../../out/secret"s, "up/secret"s, "up/a/b"s, "up"s, "far"s, "dangling"s,
          "chain"s, ".."s, "../out/../root/sub/secret"s, (dir / "out/secret").string(),
          (dir / "root-twin/secret").string(), (dir / "root/../out/secret").string()}) {
        for (const char* tool : {"read", "write", "edit", "list_dir"}) {
            CHECK_MESSAGE(has(call(tool, path).output, "outside the folder"), path);
        }
    }
    CHECK(call("write", "new/../../out/new").is_error);
    CHECK(!fs::exists(dir / "root/new"));
}

TEST_CASE_FIXTURE(Confined, "paths and links that stay inside go on working" * needs_links()) {
    dir.link("root/near", "sub");
    dir.link("root/far", dir / "root/sub/secret");
    dir.link("root/dangling", "sub/later");
    dir.link("root/loop", "loop");
    for (const std::string& path :
         {"sub/secret"s, "./near/../sub//secret"s, "far"s, (dir / "root/near/secret").string()}) {
        CHECK_MESSAGE(has(call("read", path).output, "1: harmless"), path);
    }
    for (const char* path : {"dangling", "a/b/c", "far"}) CHECK(!call("write", path).is_error);
    CHECK((dir.read("root/sub/later") == "harmless" && dir.read("root/a/b/c") == "harmless" &&
           fs::is_symlink(dir / "root/far")));
    CHECK(call("list_dir", "near").output == "Directory: near (2 entries)\nlater\nsecret");
    CHECK(has(call("list_dir", ".").output, "sub/"));
    CHECK(has(call("read", "loop").output, "symbolic links"));
}

#ifdef __linux__
TEST_CASE_FIXTURE(Confined, "a link that is swapped in during a call is not followed out") {
    dir.shell("cd root && ln -s ../out folder-link && ln -s ../out/secret file-link && echo harmless >file");
    std::atomic<bool> done{false};
    std::thread swapper([&] {
        while (!done) {
            for (const auto& [real, link] :
                 {std::pair("root/sub", "root/folder-link"), {"root/file", "root/file-link"}}) {
                ::renameat2(AT_FDCWD, (dir / real).c_str(), AT_FDCWD, (dir / link).c_str(), RENAME_EXCHANGE);
            }
        }
    });
    int leaks = 0;
    for (int tries = 0, taken = 0, refused = 0; tries < 2000 || taken < 50 || refused < 50; ++tries) {
        const char* path = tries % 2 == 0 ? "sub/secret" : "file";
        const ma::ToolResult result = call(tries % 20 < 18 ? "read" : "edit", path);
        if (tries % 50 == 0) call("write", path);
        leaks += has(result.output, "SECRET") ? 1 : 0;
        ++(result.is_error ? refused : taken);
    }
    done = true;
    swapper.join();
    CHECK(leaks == 0);
}
#endif
