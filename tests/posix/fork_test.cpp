#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "../support/server.hpp"

namespace {

// Where there is no /proc, it is always true.
bool other_threads_sleep() {
    int awake = 0;
    std::error_code no_proc;
    for (const fs::directory_entry& task : fs::directory_iterator("/proc/self/task", no_proc)) {
        std::string status;
        std::getline(std::ifstream(task.path() / "stat"), status);
        awake += has(status, ") S ") ? 0 : 1;
    }
    return awake <= 1;
}

// Starts a child that exits with 0 if `work` returns true.
pid_t fork_to(const std::function<bool()>& work) {
    // If a thread holds the lock of a sanitizer's allocator, the child would wait for it for ever.
    wait_until(other_threads_sleep);
    const pid_t pid = ::fork();
    if (pid == 0) ::_exit(work() ? 0 : 1);
    return pid;
}

bool succeeds(pid_t pid) {
    int status = 1;
    ::waitpid(pid, &status, 0);
    return status == 0;
}

}  // namespace

TEST_CASE("forked children do not share the parent's connection") {
    Server server;
    server.fallback = [](Peer& peer, const Seen& seen) {
        const Json text = seen.body()["messages"].back()["content"][0]["text"];
        respond(200, Json{{"content", text}, {"stop_reason", "end_turn"}}.dump())(peer, seen);
    };
    const auto provider = ma::anthropic_provider(server.options());
    const auto is_echoed = [&](const std::string& text) {
        return ma::Agent({provider}).prompt(text).message.text() == text;
    };
    REQUIRE(is_echoed("parent"));
    for (int i = 0; i < 3; ++i) CHECK(succeeds(fork_to([&] { return is_echoed("child"); })));
    CHECK(is_echoed("parent again"));
    CHECK(server.connections() == 4);
}

TEST_CASE("a child that ends frees neither the parent's lock, nor its jobs, nor its saved output") {
    const TempDir dir;
    const ScopedVariable saved_output("TMPDIR", dir.path());
    std::optional<ma::Session> session = must(ma::Session::open(dir / "s.jsonl"));
    std::optional<ma::Tool> bash = ma::bash_tool(dir.path());
    (*bash)({{"command", "seq 5000; sleep 600 & echo $! >pid"}});
    CHECK(succeeds(fork_to([&] {
        const bool refused = session->append(user("Child")).error().kind == ma::ErrorKind::busy;
        session.reset();
        bash.reset();
        return refused;
    })));
    CHECK(ma::Session::open(dir / "s.jsonl").error().kind == ma::ErrorKind::busy);
    CHECK(is_alive(dir.pid_in("pid")));
    dir.shell("ls mini_agent-*.log");
}

TEST_CASE("a child goes on with a session once its parent has closed it") {
    const TempDir dir;
    std::optional<ma::Session> session = must(ma::Session::open(dir / "s.jsonl"));
    must(session->append(user("Parent")));
    const pid_t child = fork_to([&] {
        wait_until([&] { return fs::exists(dir / "closed"); });
        return session->append(user("Child")) && session->warnings().empty();
    });
    session.reset();
    dir.write("closed", "");
    CHECK(succeeds(child));
    CHECK(outline(must(ma::Session::open(dir / "s.jsonl")).messages()) ==
          Strings{"user:Parent", "user:Child"});
}

TEST_CASE("cancelling a token in a child does not wake the parent") {
    const ma::CancelToken token;
    token.wait_for(1ms);  // it now has its descriptor
    CHECK(succeeds(fork_to([&] {
        token.cancel();
        return token.wait_for(24h);
    })));
    const auto start = std::chrono::steady_clock::now();
    CHECK(!token.wait_for(5ms));
    CHECK(std::chrono::steady_clock::now() - start >= 5ms);
}
