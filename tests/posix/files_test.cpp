// Files on POSIX systems: modes, owners, special files and a full disk.
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>

#include "../tools/files.hpp"

TEST_CASE_FIXTURE(Files, "what is no regular file is an error at once, for each tool") {
    dir.shell("mkfifo fifo && mkdir folder && ln -s loop loop && touch plain");
    const std::map<std::string, std::string> causes = {
        {"fifo", "FIFO"}, {"folder", "directory"}, {"/dev/zero", "device"},       {"loop", "symbolic links"},
        {"a\0b"s, "NUL"}, {"", "empty"},           {"plain/f", "Not a directory"}};
    for (const auto& [path, cause] : causes) {
        for (const ma::ToolResult& result : {read(path), write(path, "x"), edit(path, "a", "b")}) {
            CHECK_MESSAGE((result.is_error && has(result.output, cause)), result.output);
        }
    }
    CHECK(has(read("missing").output, "missing: No such file"));
    CHECK(write("new/", "x").is_error);
}

TEST_CASE_FIXTURE(Files, "replacing a file keeps its mode, owner and links") {
    const fs::path real = dir.write("real", "one");
    const uid_t owner = ::geteuid() == 0 ? 1234 : ::geteuid();
    REQUIRE(::chown(real.c_str(), owner, ::getegid()) == 0);
    dir.shell("chmod 750 real && ln -s real soft && ln -s later dangling");
    std::ifstream reader(real);
    write("soft", "two");
    CHECK(std::string(std::istreambuf_iterator<char>(reader), {}) ==
          "one");  // it was renamed over, not written into
    dir.shell("ln real hard");
    edit("hard", "two", "three and more");
    write("soft", "four");
    write("dangling", "made");
    struct stat status {};
    ::stat(real.c_str(), &status);
    CHECK((status.st_mode & 07777) == 0750);
    CHECK(status.st_uid == owner);
    CHECK(dir.read("hard") == "four");
    CHECK(dir.read("later") == "made");
    CHECK((fs::is_symlink(dir / "soft") && fs::is_symlink(dir / "dangling")));
    CHECK(file_count() == 5);
}

TEST_CASE_FIXTURE(Files, "a read-only file and a full disk leave the old content") {
    dir.shell(
        "printf old >locked && chmod 444 locked && printf old >f && printf old >linked && ln linked twin");
    CHECK(has(write("locked", "new").output, "read-only"));
    CHECK(has(edit("locked", "old", "new").output, "read-only"));
    std::vector<ma::ToolResult> results;
    {
        const FullDisk full(1000);
        for (const char* name : {"f", "linked", "new"})
            results.push_back(write(name, std::string(5000, 'x')));
    }
    CHECK(results[0].output == "Cannot write f: File too large");
    CHECK((results[1].is_error && results[2].is_error));
    CHECK(dir.read("locked") + dir.read("f") + dir.read("twin") == "oldoldold");
    CHECK(file_count() == 4);
}

TEST_CASE_FIXTURE(Files, "a file is overwritten in place where a new one could not stand in for it") {
    dir.write("open/theirs", "one, and more");
    dir.write("closed/f", "one");
    dir.shell("chmod 755 . && chmod 777 open && chmod 666 open/theirs closed/f && chmod 555 closed");
    const auto identity = [&](const char* name) {
        struct stat status {};
        ::stat((dir / name).c_str(), &status);
        return std::pair(status.st_ino, status.st_uid);
    };
    const auto before = std::pair(identity("open/theirs"), identity("closed/f"));
    const TempDir state;
    state.shell("chmod 777 .");
    const ScopedVariable for_spare_copies("XDG_STATE_HOME", state.path().string());
    // Root may do anything, so another user writes. Only root can also set up a file of another owner.
    const bool is_root = ::geteuid() == 0;
    const pid_t child = ::fork();
    if (child == 0)
        ::_exit((is_root && ::setuid(65534) != 0) || write("open/theirs", "two").is_error ||
                write("closed/f", "three").is_error);
    int status = 1;
    ::waitpid(child, &status, 0);
    dir.shell("chmod 755 closed");
    CHECK((status == 0 && dir.read("open/theirs") == "two" && dir.read("closed/f") == "three"));
    CHECK((identity("closed/f") == before.second && (!is_root || identity("open/theirs") == before.first)));
}

// Runs `work` in a child, which the system kills when a file grows past `bytes`.
static void kill_in_mid_write(rlim_t bytes, const std::function<void()>& work) {
    const pid_t child = ::fork();
    if (child == 0) {
        std::signal(SIGXFSZ, [](int) { ::raise(SIGKILL); });
        const rlimit limit{bytes, bytes};
        ::setrlimit(RLIMIT_FSIZE, &limit);
        work();
        ::_exit(0);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    REQUIRE(WIFSIGNALED(status));
}

TEST_CASE_FIXTURE(Files, "the old content outlives a kill in the middle of a write in place") {
    const TempDir state;
    const ScopedVariable for_spare_copies("XDG_STATE_HOME", state.path().string());
    const fs::path spares = state / "mini-agent/overwritten";
    dir.shell("printf first >f && ln f twin");
    write("f", "old");
    CHECK(fs::is_empty(spares));
    kill_in_mid_write(1000, [&] { write("f", std::string(5000, 'x')); });
    REQUIRE(!fs::is_empty(spares));
    CHECK(read_file(fs::directory_iterator(spares)->path()) == "old");
    CHECK(file_count() == 2);
}

#if defined(__linux__) && !defined(MINI_AGENT_DETAIL_LIKE_MACOS)
TEST_CASE_FIXTURE(Files, "a killed write leaves no temporary file") {
    dir.write("f", "old");
    for (const char* name : {"f", "new"})
        kill_in_mid_write(1000, [&] { write(name, std::string(5000, 'x')); });
    CHECK(dir.read("f") == "old");
    CHECK(file_count() == 1);
}
#endif

TEST_CASE_FIXTURE(Files, "replacing a file keeps its extended attributes") {
    const fs::path file = dir.write("f", "one");
    char value[8] = {};
#ifdef __APPLE__
    REQUIRE(::setxattr(file.c_str(), "user.colour", "red", 3, 0, 0) == 0);
    write("f", "two");
    ::getxattr(file.c_str(), "user.colour", value, sizeof value - 1, 0, 0);
#else
    REQUIRE(::setxattr(file.c_str(), "user.colour", "red", 3, 0) == 0);
    write("f", "two");
    ::getxattr(file.c_str(), "user.colour", value, sizeof value - 1);
#endif
    CHECK(value + dir.read("f") == "redtwo");
}

TEST_CASE_FIXTURE(Files, "the tools go on in a working directory that was removed or moved, and made anew") {
    const fs::path start = fs::current_path();
    for (const std::string removal :
         {"rm -rf project && mkdir project", "mv project old && mkdir project", "rm -rf project"}) {
        fs::create_directory(dir / "project");
        fs::current_path(dir / "project");
        const ma::Tools tools = ma::coding_tools();
        const auto run = [&](const std::string& command) {
            return (*tools.find("bash"))({{"command", command}});
        };
        run("cd .. && " + removal);
        CHECK(has(run("echo one >f").output, "made again") == !has(removal, "mkdir"));
        CHECK(!(*tools.find("edit"))({{"path", "f"}, {"old_text", "one"}, {"new_text", "two"}}).is_error);
        CHECK(dir.read("project/f") == "two\n");
        fs::current_path(dir.path());  // a host's own change of directory is still followed
        CHECK(has((*tools.find("read"))({{"path", "project/f"}}).output, "1: two"));
    }
    fs::current_path(start);
}

TEST_CASE_FIXTURE(Files, "a FIFO in place of a rule file is passed over") {
    dir.shell("mkfifo AGENTS.md");
    CHECK(!has(ma::render_project_context(ma::gather_project_context(dir.path())), "<rules"));
}

#ifdef __linux__
TEST_CASE_FIXTURE(Files, "a file that gives its size as 0 is read") {
    CHECK(has(read("/proc/self/status").output, "Pid:"));
}
#endif
