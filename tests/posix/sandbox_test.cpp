// The sandbox, on scratch files and loopback, as the user who runs the tests and as one who is not root.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "../support/server.hpp"
#include "../support/tree.hpp"

namespace {

long landlock_version() {
#if defined(__linux__) && !defined(MINI_AGENT_DETAIL_LIKE_MACOS)
    return ::syscall(444, nullptr, 0, 1);
#else
    return -1;
#endif
}

Need needs_landlock(long version = 6) {
    return {landlock_version() >= version, "this system has no Landlock, or one that is too old"};
}

// Root becomes nobody while this lives. Any other user stays as they are.
class Unprivileged {
public:
    Unprivileged() { become(65534); }
    Unprivileged(const Unprivileged&) = delete;
    Unprivileged& operator=(const Unprivileged&) = delete;
    ~Unprivileged() { become(0); }

private:
    void become([[maybe_unused]] uid_t user) const {
        if (!is_root_) return;
#ifdef __linux__
        CHECK(::setresuid(user, user, 0) == 0);
        ::prctl(PR_SET_DUMPABLE, 1);  // the change has turned that off, and a leak check needs it
#endif
    }

    const bool is_root_ = ::geteuid() == 0;
};

struct Sandboxed {
    Sandboxed() {
        for (const char* name : {"project/a", "outside/thesis", "shared/b"}) root.write(name, "mine\n");
    }

    ma::Tools tools() const {
        ma::WorkspaceOptions options;
        options.sandbox = sandbox;
        return ma::coding_tools(ma::local_workspace(root / "project", options));
    }
    ma::ToolResult call(const char* tool, const Json& input) const { return (*tools().find(tool))(input); }
    ma::ToolResult bash(const std::string& command) const { return call("bash", {{"command", command}}); }
    bool succeeds(const std::string& command) const {
        const ma::ToolResult result = bash(command);
        REQUIRE(!result.is_error);
        return result.details["exit_code"] == 0;
    }

    TempDir root;
    ma::Sandbox sandbox{{root / "shared"}};
};

}  // namespace

TEST_CASE("nothing outside the sandbox changes, by a command or by a file tool" * needs_landlock()) {
    std::optional<Unprivileged> user;
    SUBCASE("as this user") {}
    SUBCASE("as one who is not root") { user.emplace(); }
    const Sandboxed box;
    const FolderTree before = tree_of(box.root / "outside");
    REQUIRE(box.succeeds("ln -s ../outside door"));
    for (const char* command :
         {"echo x >../outside/thesis", "echo x >>door/thesis", "truncate -s 0 door/thesis", "rm door/thesis",
          "mv door/thesis .", "mv a door/", "ln door/thesis mine", "mkdir door/new", "ln -s x door/link",
          "mkfifo door/pipe", "mknod disk b 7 0", "touch ../beside"}) {
        CAPTURE(command);
        CHECK(!box.succeeds(command));
    }
    for (const char* path : {"../outside/thesis", "door/thesis", "door/new/file", "../project2/a"})
        CHECK(has(box.call("write", {{"path", path}, {"content", "x"}}).output, "ask the user"));
    CHECK(box.call("edit", {{"path", "door/thesis"}, {"old_text", "mine"}, {"new_text", "x"}}).is_error);
    CHECK(tree_of(box.root / "outside") == before);

    CHECK(has(box.call("read", {{"path", "door/thesis"}}).output, "mine"));
    CHECK(!box.call("write", {{"path", "../shared/new/c"}, {"content", "x"}}).is_error);
    CHECK(!box.call("edit", {{"path", "a"}, {"old_text", "mine"}, {"new_text", "new"}}).is_error);
    box.root.write("outside/host", "The host is still free");
    CHECK(box.root.read("outside/host") == "The host is still free");
}

TEST_CASE_FIXTURE(Sandboxed,
                  "ordinary work passes in the sandbox, and its TMPDIR goes with it" * needs_landlock()) {
    root.write("project/m.c", "int main(void) { return 0; }\n");
    const ma::ToolResult work = bash(
        "set -e; cc m.c; ./a.out; git init -q; git add m.c; git -c user.name=t -c user.email=t@localhost "
        "commit -qm m;"
        "mkdir d; mv a d; mv d/a ../shared; cat ../outside/thesis >/dev/null; echo >/dev/stderr; sleep 600 & "
        "kill $!;"
        "cat <<<here >$(mktemp); stat -c %a $TMPDIR; printf %s $TMPDIR");
    const std::string out = work.details["stdout"];
    REQUIRE(work.details["exit_code"] == 0);
    CHECK(out.substr(0, 5) == "700\n/");
    CHECK(!fs::exists(out.substr(4)));
}

TEST_CASE_FIXTURE(Sandboxed, "a sandboxed command has no network unless that is allowed" * needs_landlock()) {
    const Server server;
    const std::string port = std::to_string(server.port());
    for (const bool network : {false, true}) {
        sandbox.network = network;
        CHECK(succeeds(": </dev/tcp/127.0.0.1/" + port) == network);
        CHECK(succeeds("echo >/dev/udp/127.0.0.1/" + port) == network);
        CHECK(has(tools().find("bash")->schema().description, "no network") != network);
    }
    CHECK(has(tools().find("bash")->schema().description, (root / "shared").string()));
}

TEST_CASE_FIXTURE(Sandboxed, "a sandboxed command cannot signal the host" * needs_landlock()) {
    CHECK(!succeeds("kill -0 " + std::to_string(::getpid())));
}

TEST_CASE_FIXTURE(Sandboxed,
                  "a sandboxed command reaches a socket only where it may write" * needs_landlock(9)) {
    sandbox.network = true;
    for (const std::string folder : {"outside", "shared"}) {
        sockaddr_un address{};
        address.sun_family = AF_UNIX;
        const std::string path = (root / folder / "socket").string();
        path.copy(address.sun_path, sizeof address.sun_path - 1);
        const int listener = ::socket(AF_UNIX, SOCK_STREAM, 0);
        REQUIRE(::bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
        ::listen(listener, 1);
        CHECK(succeeds("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"" + path +
                       "\")'") == (folder == "shared"));
        ::close(listener);
    }
}

TEST_CASE_FIXTURE(Sandboxed,
                  "a writable folder that a command turns into a link opens nothing" * needs_landlock()) {
    root.write("project/cache/c", "");
    sandbox.writable = {root / "project/cache"};
    const ma::Tools all = tools();
    (*all.find("bash"))({{"command", "rm -r cache; ln -s ../outside cache"}});
    CHECK(has((*all.find("bash"))({{"command", "echo x >cache/thesis"}}).output, "has become a link"));
    CHECK((*all.find("write"))({{"path", "cache/thesis"}, {"content", "x"}}).is_error);
    CHECK(root.read("outside/thesis") == "mine\n");
}

TEST_CASE_FIXTURE(Sandboxed,
                  "an edit in the sandbox's TMPDIR does not hold up a later undo" * needs_landlock()) {
    Lines store;
    const auto adjust = [&](ma::AgentOptions& options) {
        options.tools = tools();
        options.undo = true;
        options.journal.folder = root / "journal";
    };
    {
        Rig rig(adjust, store.open());
        rig.model->call("bash", {{"command", "echo old >$TMPDIR/t; ln -s $TMPDIR/t link"}});
        rig.model->call("edit", {{"path", "link"}, {"old_text", "old"}, {"new_text", "new"}}).say("Done");
        REQUIRE(rig.agent.prompt("Go"));
        REQUIRE(root.read("project/link") == "new\n");
    }
    CHECK(must(Rig(adjust, store.open()).agent.undo()).removed == Strings{"link"});
}

TEST_CASE_FIXTURE(Sandboxed, "a run fails before any request if its sandbox cannot hold") {
    std::string complaint = "The sandbox needs";
    fs::path journal = root / "journal";
    if (landlock_version() >= 6) {
        SUBCASE("as a writable folder is missing") {
            sandbox.writable = {root / "absent"};
            complaint = "does not exist";
        }
        SUBCASE("as the journal would be in reach") {
            journal = root / "shared/journal";
            complaint = "and so the journal";
        }
    } else {
        CHECK(has(bash("echo x >../outside/thesis").output, complaint));
    }
    Rig rig([&](ma::AgentOptions& options) {
        options.tools = tools();
        options.undo = true;
        options.journal.folder = journal;
    });
    CHECK(has(rig.agent.prompt("Go").error->message, complaint));
    CHECK(rig.agent.messages().empty());
}

TEST_CASE_FIXTURE(Sandboxed, "a sub-agent is no way out of its parent's sandbox" * needs_landlock()) {
    const auto run_with = [&](const ma::Tools& its_tools) {
        ma::AgentOptions inner;
        inner.tools = its_tools;
        ma::AgentOptions middle;
        middle.tools = {ma::agent_tool("inner", "", inner)};
        Rig rig([&](ma::AgentOptions& options) {
            options.tools = tools();
            options.tools.add(ma::agent_tool("middle", "", middle));
        });
        rig.model->say("Ok");
        return rig.agent.prompt("Go");
    };
    const ma::RunResult with_defaults = run_with(ma::AgentOptions().tools);
    CHECK(has(with_defaults.error.value().message, "bash of the sub-agent inner has no sandbox"));
    CHECK(run_with(tools()));
    CHECK(run_with({ma::read_tool()}));
}
