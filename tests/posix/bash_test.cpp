#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "../support/support.hpp"

namespace {

struct Shell {
    TempDir dir;
    std::optional<ma::Tool> tool = ma::bash_tool(dir.path());

    ma::ToolResult run(const std::string& command, const ma::ToolContext& context = {}) const {
        return (*tool)({{"command", command}}, context);
    }
    std::string out(const std::string& command) const { return run(command).details["stdout"]; }
};

fs::path saved_file(const std::string& output) {
    const std::size_t end = output.find(".log]");
    const std::size_t begin = output.rfind(" in ", end) + 4;
    return output.substr(begin, end + 4 - begin);
}

}  // namespace

TEST_CASE_FIXTURE(Shell,
                  "bash reports both streams and the exit status, and a failing command is no tool error") {
    CHECK(run("pwd").output == "stdout:\n" + dir.path().string() + "\n\nstderr:\n");
    const ma::ToolResult failed = run("echo o; printf e >&2; exit 4");
    CHECK(failed.output == "Exit code: 4\nstdout:\no\n\nstderr:\ne");
    CHECK(failed.details.dump() == R"({"exit_code":4,"stdout":"o\n","stderr":"e","truncated":false})");
    CHECK(!failed.is_error);
    CHECK(has(run("ulimit -c 0; kill -SEGV $$").output,
              "Exit code: 139\nEnded by signal 11 (Segmentation fault"));
    CHECK(has(run("--version").output, "Exit code: 127"));
}

TEST_CASE_FIXTURE(Shell, "a command that cannot start is an error that says why") {
    CHECK(has(run("echo " + std::string(4 << 20, 'x')).output, "too long"));
    CHECK(has(run("echo a\0b"s).output, "NUL"));
    const ma::ToolResult lost = ma::bash_tool(dir / "gone")({{"command", "true"}});
    CHECK(lost.is_error);
    CHECK(has(lost.output, "gone: No such file"));
}

TEST_CASE_FIXTURE(
    Shell, "a command starts clean: no input, terminal, descriptor, signal setting or key of the host's") {
    const ScopedVariable key("ANTHROPIC_API_KEY", "secret");
    const ScopedVariable token("ANTHROPIC_AUTH_TOKEN", "secret");
    const int leaked = ::open("/dev/null", O_RDONLY);
    const auto before = std::signal(SIGPIPE, SIG_IGN);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    CHECK(out("cat; echo \"[$ANTHROPIC_API_KEY$ANTHROPIC_AUTH_TOKEN]\"") == "[]\n");
    CHECK(out("true <&" + std::to_string(leaked) + " || echo closed") == "closed\n");
    CHECK(out("yes | head -1; echo ${PIPESTATUS[0]}; kill -USR1 $$; echo survived") == "y\n141\n");
#ifdef __linux__
    CHECK(out("ls /proc/self/fd | wc -l") == "4\n");
    CHECK(out("read -a stat </proc/$$/stat; echo $((stat[5] - $$))") == "0\n");
#endif
    ::pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
    std::signal(SIGPIPE, before);
    ::close(leaked);
}

TEST_CASE_FIXTURE(Shell, "the host can set the environment and a launcher") {
    ma::BashOptions options;
    options.environment = Strings{"A=1", "PATH=/usr/bin:/bin"};
    options.launcher = {"env", "B=2"};
    tool = ma::bash_tool(dir.path(), options);
    CHECK(out("echo $A$B$HOME") == "12\n");
}

TEST_CASE_FIXTURE(Shell, "the host can choose another shell, and the model is told") {
    ma::BashOptions options;
    options.shell = "/bin/sh";
    tool = ma::bash_tool(dir.path(), options);
    CHECK(out("echo $0") == "/bin/sh\n");
    CHECK(has(tool->schema().description, "Run a sh command."));
}

TEST_CASE_FIXTURE(Shell, "the exit status is known in a host that ignores SIGCHLD") {
    const auto before = std::signal(SIGCHLD, SIG_IGN);
    CHECK(run("echo hi; exit 7").output == "Exit code: 7\nstdout:\nhi\n\nstderr:\n");
    CHECK(run("kill -TERM $$").details["exit_code"] == 143);
    CHECK(out("sleep 600 & echo started") == "started\n");
    CHECK((*tool)({{"command", "sleep 600"}, {"timeout", 0.05}}).is_error);
    tool.reset();
    std::signal(SIGCHLD, before);
}

TEST_CASE_FIXTURE(Shell,
                  "long output keeps its tail, and a private file holds all of it until the tool goes") {
    const ma::ToolResult result = run("seq 5000");
    const fs::path saved = saved_file(result.output);
    CHECK(has(result.output, "stdout:\n[truncated: showing last 2000 of 5000 lines; the full output is in " +
                                 saved.string() + "]\n3001\n"));
    CHECK(result.details["truncated"] == true);
    CHECK(read_file(saved).substr(0, 4) == "1\n2\n");
    CHECK(fs::status(saved).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    CHECK(run("seq 2000").details["truncated"] == false);

    const std::string flood = out("yes 0123456789 | head -c 73400320; echo; echo END");
    CHECK(has(flood, "the first 64 MiB"));
    CHECK(flood.substr(flood.size() - 4) == "END\n");
    CHECK(fs::file_size(saved_file(flood)) == 64 << 20);
    tool.reset();
    CHECK(!fs::exists(saved));
}

TEST_CASE_FIXTURE(Shell, "output that cannot be saved is still shown") {
    const ScopedVariable nowhere("TMPDIR", dir / "missing");
    CHECK(has(out("seq 5000"), "could not be saved"));
}

TEST_CASE_FIXTURE(Shell, "escape codes and NULs are removed, and stray bytes replaced") {
    CHECK(out(R"(printf '\e[1;31mred\e[0m \e]0;title\a\e]8;;x\e\\link\e(B\0 caf\xe9 \xed\xa0\x80\e')") ==
          "red link caf\uFFFD \uFFFD\uFFFD\uFFFD");
}

TEST_CASE_FIXTURE(Shell, "any output comes out as valid UTF-8 within the limits") {
    std::mt19937 random(3);
    for (int round = 0; round < 40; ++round) {
        Strings pieces = {"世", "🙂", "é", "plain text ", "\x1B[0m", "\0"s};
        const bool dirty = round % 2 == 0;
        if (dirty)
            pieces.insert(pieces.end(),
                          {"\xFF", "\xE4\xB8", "\x1B", "\r", "\b", "\x1B[2A", "\x1B[B", "\x1B[K"});
        pieces.insert(pieces.end(), random() % 4, "\n");
        for (const char* name : {"out", "err"})
            dir.write(name, random_text(random, pieces, random() % (std::size_t{10} << random() % 16)));
        const ma::ToolResult result = run("cat out; cat err >&2");
        REQUIRE(is_utf8(result.output));
        REQUIRE(result.output.size() <= 50 * 1024 + 500);
        REQUIRE(!has(result.output, "\x1B"));
        REQUIRE((dirty || !has(result.output, "\uFFFD")));
        for (const char* name : {"stdout", "stderr"}) {
            const std::string text = result.details[name];
            REQUIRE(std::count(text.begin(), text.end(), '\n') <= 2001);
        }
    }
}

TEST_CASE_FIXTURE(Shell, "a timeout is an error, whether the call or the host sets it") {
    const ma::ToolResult result = (*tool)({{"command", "sleep 600"}, {"timeout", 0.05}});
    CHECK(result.is_error);
    CHECK(has(result.output, "Command timed out after 0.05 seconds\n"));
    CHECK(result.details["remarks"] == "Command timed out after 0.05 seconds\n");
    tool = ma::bash_tool(dir.path(), {20ms});
    CHECK(has(run("exec >&- 2>&-; sleep 600").output, "timed out"));
    CHECK(!(*tool)({{"command", "true"}, {"timeout", 1e300}}).is_error);
}

TEST_CASE_FIXTURE(
    Shell, "an abort keeps the output and ends everything, also what ignores SIGTERM or has its own group") {
    const ma::ToolContext context;
    auto result = std::async(std::launch::async, [&] {
        return run(
            "echo so far; (trap '' TERM; echo $BASHPID >deaf; exec sleep 600) & set -m; sh -c 'echo $$ "
            ">apart; exec sleep 600' & wait",
            context);
    });
    const int deaf = dir.pid_in("deaf");
    const int apart = dir.pid_in("apart");
    context.cancel.cancel();
    const ma::ToolResult aborted = result.get();
    CHECK(aborted.is_error);
    CHECK(has(aborted.output, "Aborted by user\nstdout:\nso far\n"));
    wait_until([&] { return !is_alive(deaf) && !is_alive(apart); });
}

TEST_CASE_FIXTURE(Shell, "a background job lives on and may print, until the tool goes") {
    CHECK(out("(until [ -e go ]; do sleep 0.01; done; seq 200000; echo $BASHPID >printed; exec sleep 600) & "
              "echo started") == "started\n");
    run("sleep 600 >/dev/null 2>&1 & echo $! >detached");
    dir.write("go", "");
    const int job = dir.pid_in("printed");
    CHECK(is_alive(job));
    CHECK(!run("yes & true").is_error);
    tool.reset();
    wait_until([&] { return !is_alive(job); });
    CHECK(is_alive(dir.pid_in("detached")));
    ::kill(dir.pid_in("detached"), SIGKILL);
}

TEST_CASE_FIXTURE(Shell, "progress comes while the command runs, in whole characters") {
    Strings pieces;
    ma::ToolContext context;
    context.progress = [&](std::string_view text) {
        pieces.emplace_back(text);
        dir.write("seen", "");
    };
    run(R"(printf 'a\xe4\xb8'; until [ -e seen ]; do sleep 0.01; done; printf '\x96b')", context);
    CHECK(pieces == Strings{"a", "世b"});
}

TEST_CASE_FIXTURE(Shell, "no text is drawn over, and a long progress bar keeps its two ends") {
    CHECK(out(R"(printf '1,Alice\r2,Bo\r')") == "1,Alice\r2,Bo\r");
    CHECK(out(R"(printf 'a\r\nb\e[2K\e[1Ac\r\n')") == "a\r\nbc\r\n");
    for (const std::size_t steps : {200U, 90000U}) {
        const std::string bytes =
            "early\n" + repeat("\rfetching [==>  ]", steps) + "\rfetching [=====]\r\nend";
        dir.write("bytes", bytes);
        const std::string text = out("cat bytes");
        CHECK(read_file(saved_file(text)) == bytes);
        CHECK((has(text, "]\nearly\n") && has(text, "\rfetching [=====]\r\nend") && text.size() < 1500));
    }
}

TEST_CASE_FIXTURE(Shell, "a long line gives way to the others") {
    for (const int size : {60000, 160000, 5000000}) {
        const std::string line = "head -c " + std::to_string(size) + " /dev/zero | tr '\\0' x; echo END; ";
        const std::string text =
            out(("echo FIRST; " + line).append("echo MIDDLE; ").append(line) + "echo LAST");
        CHECK(has(text, "showing last 5 of 5 lines, long ones in part; the full output is in "));
        CHECK((has(text, "FIRST\nx") && has(text, "END\nMIDDLE\nx") && has(text, "END\nLAST\n") &&
               text.size() < 3000));
    }
    CHECK(out("head -c 30000 /dev/zero | tr '\\0' x").size() == 30000);
}

TEST_CASE_FIXTURE(Shell,
                  "editors, pagers and prompts wait for nobody, unless the host sets the environment") {
    const ScopedVariable editor("GIT_EDITOR", "touch waited");
    const ScopedVariable other("SVN_EDITOR", "touch waited");
    const ScopedVariable askpass("GIT_ASKPASS", "touch");
    dir.shell(
        "git init && git config user.name t && git config user.email t@example.invalid && git config "
        "sequence.editor 'touch waited' && git commit --allow-empty -m first");
    for (const char* command : {"git commit --amend --allow-empty", "git rebase -i --root"})
        CHECK(has(run(command).output, "No editor can run here"));
    CHECK(has(run("${SVN_EDITOR:-$VISUAL} f").output, "no-editor-can-run-here"));
    CHECK(has(run("echo url=http://127.0.0.1 | git -c credential.helper= credential fill").output,
              "prompts disabled"));
    CHECK(out("echo text | $PAGER; GIT_EDITOR=true git commit -q --amend --allow-empty && ls") == "text\n");
    tool = ma::bash_tool(dir.path(), {600s, Strings{"EDITOR=mine"}});
    CHECK(out("echo $EDITOR$GIT_EDITOR") == "mine\n");
}

TEST_CASE("the model is told how bash behaves, and how to treat the user's work") {
    CHECK(has(ma::bash_tool().schema().description, "default timeout is 600 seconds"));
    const std::string description = ma::bash_tool({}, {1500ms}).schema().description;
    CHECK((has(description, "1.5 seconds") && has(description, "cd and") &&
           has(description, "background job")));
    const std::string prompt = ma::default_system_prompt(ma::coding_tools());
    CHECK((has(prompt, "check it") && has(prompt, "uncommitted changes")));
}

TEST_CASE_FIXTURE(Shell, "only the newest files of saved output are kept") {
    const ScopedVariable temporary("TMPDIR", dir.path());
    fs::path newest;
    for (int i = 0; i < 20; ++i) newest = saved_file(out("seq 3000"));
    CHECK((fs::exists(newest) && std::distance(fs::directory_iterator(dir.path()), {}) == 16));
}

TEST_CASE_FIXTURE(Shell, "one workspace has confinement, a launcher, a shell and an environment") {
    const ma::Tools tools = ma::coding_tools(
        ma::local_workspace(dir.path(), {true, Strings{"A=1"}, {"/usr/bin/env", "B=2"}, "/bin/sh"}));
    CHECK((*tools.find("bash"))({{"command", "echo $A$B$0"}}).details["stdout"] == "12/bin/sh\n");
    CHECK(has((*tools.find("read"))({{"path", "/etc/passwd"}}).output, "outside the folder"));
}

TEST_CASE_FIXTURE(Shell, "a command's text is neither in the arguments of its shell nor in its environment") {
    CHECK(out("ps -o args= -p $$ | grep -c NEEDLE; env | grep -c NEEDLE") == "0\n0\n");
}

TEST_CASE("the model is told of a job that will be ended, and the host can end it and learn which it was") {
    const TempDir dir;
    const auto workspace = ma::local_workspace(dir.path());
    const ma::Tool bash = *ma::coding_tools(workspace).find("bash");
    const std::string held = "cd . && sh -c 'echo $$ >held; exec sleep 600' >log 2>&1 && true &";
    CHECK(has(bash({{"command", held}}).output, "will be ended"));
    const char* detached = "exec >log 2>&1; sleep 600 & echo $! >detached";
    CHECK(!has(bash({{"command", detached}}).output, "will be ended"));
    const int job = dir.pid_in("held");

    CHECK(workspace->end_jobs() == Strings{held});
    wait_until([&] { return !is_alive(job); });
    CHECK(is_alive(dir.pid_in("detached")));
    ::kill(dir.pid_in("detached"), SIGKILL);
    bash({{"command", "sleep 600 &"}});
    CHECK(workspace->end_jobs() == Strings{"sleep 600 &"});
}

TEST_CASE("a saved session's long output outlives its tool, and the oldest gives way") {
    const TempDir state;
    const ScopedVariable for_output("XDG_STATE_HOME", state.path().string());
    for (int i = 0; i < 200; ++i) state.write("mini-agent/output/" + std::to_string(i) + ".log", "");
    const fs::path oldest = state / "mini-agent/output/7.log";
    fs::last_write_time(oldest, fs::last_write_time(oldest) - 1h);
    Lines store;
    {
        Rig rig([](ma::AgentOptions& options) { options.tools = {ma::bash_tool()}; }, store.open());
        rig.model->call("bash", {{"command", "seq 100000"}}).say("Done");
        REQUIRE(rig.agent.prompt("Go"));
    }
    const fs::path saved = saved_file(outline(store.open().messages()).at(2));
    CHECK(read_file(saved).substr(0, 4) == "1\n2\n");
    CHECK(!fs::exists(oldest));
    CHECK(std::distance(fs::directory_iterator(saved.parent_path()), {}) == 200);
}
