// Commands on Windows. They run under cmd, which every Windows has, and most are tests/platforms/helper.cpp.
#include <windows.h>

#include <future>

#include "../support/support.hpp"

namespace {

std::string helper() {
    wchar_t own[1000] = {};
    ::GetModuleFileNameW(nullptr, own, 1000);
    return fs::path(own).replace_filename("helper.exe").u8string();
}

struct Cmd {
    explicit Cmd(const char* shell = "cmd") {
        options.shell = shell;
        tool = ma::bash_tool(dir.path(), options);
    }
    ma::ToolResult run(const std::string& command, const ma::ToolContext& context = {}) const {
        return (*tool)({{"command", command}}, context);
    }
    std::string out(const std::string& command) const {
        return run(command).details.value("stdout", "no output");
    }

    TempDir dir;
    const std::string help = '"' + helper() + "\" ";
    ma::BashOptions options;
    std::optional<ma::Tool> tool;
};

}  // namespace

TEST_CASE_FIXTURE(Cmd, "cmd reports both streams and the status, and the model is told that it is cmd") {
    CHECK(run("echo o& echo e>&2& exit 4").output == "Exit code: 4\nstdout:\no\r\n\nstderr:\ne\r\n");
    CHECK(out("cd") == dir.path().u8string() + "\r\n");
    CHECK(run(help + "exit C0000005").details["exit_code"] == 0xC0000005);
    CHECK(has(tool->schema().description, "a cmd command, not bash, on one line on Windows"));
    CHECK(has(ma::bash_tool(R"(\\localhost\none)", options)({{"command", "cd"}}).output, "no drive letter"));
    CHECK(has(run("echo one\necho two").output, "only the first line"));
    CHECK(has(run("echo " + repeat("x", 9000)).output, "too long"));
    CHECK(has(ma::bash_tool(dir / "gone")({{"command", "cd"}}).output, "gone: No such file"));
}

TEST_CASE_FIXTURE(Cmd, "arguments reach a program as they were written") {
    CHECK(out(help + R"(arguments "a b" "c&d" e\f)") == R"([a b][c&d][e\f])");
    options.launcher = {helper(), "arguments", "", "a b\\", R"(say "hi")", R"(\"\\")", "x\\y"};
    tool = ma::bash_tool(dir.path(), options);
    CHECK(out("cd").find(R"([][a b\][say "hi"][\"\\"][x\y][cmd])") == 0);
}

TEST_CASE_FIXTURE(Cmd, "the shell is told to print UTF-8, and no line is taken for another encoding") {
    CHECK(out("echo é世界") == "é世界\r\n");
    dir.write("damaged", "世\x82\n");
    CHECK(out(help + "print damaged 1") == "世\xEF\xBF\xBD\n");
    dir.write("long", repeat("世", 999) + "\n");
    const std::string flood = out(help + "print long 3000");
    CHECK((has(flood, "of 3000 lines") && flood.substr(flood.size() - 2998) == dir.read("long")));
}

TEST_CASE_FIXTURE(Cmd, "a command gets no key and no handle of the host's, and no program from the project") {
    const ScopedVariable key("anthropic_api_key", "secret");
    const ScopedVariable other("Mixed_Case", "kept");
    CHECK((!has(out("set"), "secret") && has(out("set"), "Mixed_Case=kept")));
    SECURITY_ATTRIBUTES inheritable{sizeof inheritable, nullptr, TRUE};
    HANDLE event = ::CreateEventW(&inheritable, TRUE, FALSE, nullptr);
    run(help + "signal " + std::to_string(HandleToLong(event)));
    CHECK(::WaitForSingleObject(event, 0) == WAIT_TIMEOUT);
    ::CloseHandle(event);

    const fs::path before = fs::current_path();
    fs::copy_file(ma::Path(helper()), dir / "planted.exe");
    fs::current_path(dir.path());
    CHECK(has(Cmd("planted").run("x").output, "No such file"));
    fs::current_path(before);
}

TEST_CASE_FIXTURE(Cmd, "an abort and a timeout end the whole tree, and keep the output") {
    const ma::ToolContext context;
    auto result = std::async(std::launch::async,
                             [&] { return run(help + "leave orphan & " + help + "stay child", context); });
    const int orphan = dir.pid_in("orphan"), child = dir.pid_in("child");
    context.cancel.cancel();
    CHECK(has(result.get().output, "Aborted by user\nstdout:\nstaying\n"));
    wait_until([&] { return !is_alive(orphan) && !is_alive(child); });
    CHECK(has((*tool)({{"command", help + "stay late"}, {"timeout", 0.05}}).output, "timed out"));
}

TEST_CASE_FIXTURE(Cmd, "a background job lives until the tool goes, and one without our pipes lives on") {
    run(help + "leave job");
    run(help + "detach free");
    const int job = dir.pid_in("job"), detached = dir.pid_in("free");
    CHECK(is_alive(job));
    tool.reset();
    wait_until([&] { return !is_alive(job); });
    CHECK(is_alive(detached));
    HANDLE process = ::OpenProcess(PROCESS_TERMINATE, FALSE, static_cast<DWORD>(detached));
    ::TerminateProcess(process, 0);
    ::CloseHandle(process);
}

TEST_CASE("Git's bash is preferred, and found through git") {
    const TempDir dir;
    dir.write("Git/cmd/git.exe", "");
    fs::create_directory(dir / "Git/bin");
    fs::copy_file(ma::Path(helper()), dir / "Git/bin/bash.exe");
    const ScopedVariable path("PATH", (dir / "Git\\cmd").u8string());
    const ma::Tool tool = ma::bash_tool();
    CHECK(has(tool.schema().description, "a bash command on Windows"));
    CHECK(tool({{"command", "exit 3"}}).details["exit_code"] == 0);  // so it was our stand-in
}

// Wine runs the bash of MSYS2, on which Git's is built, but only its own commands.
TEST_CASE("bash gets a command as it was written") {
    const char* msys = std::getenv("MINI_AGENT_TEST_BASH");
    const Cmd bash(msys ? msys : "");
    const std::string text = R"(a\\b \" "q" * %PATH% é世 )" + repeat("x", 9000) + "\nnext\\";
    CHECK(bash.out("printf %s '" + text + "'") == text);
    CHECK(bash.run("echo \"[$MINI_AGENT_COMMAND]\"; exit 7").output.find("Exit code: 7\nstdout:\n[]\n") == 0);
}

static const Need needs_powershell{fs::exists("C:/Windows/System32/WindowsPowerShell/v1.0/Modules"),
                                   "wine's PowerShell does nothing"};

TEST_CASE("PowerShell gets a command as it was written" * needs_powershell) {
    const Cmd shell("powershell");
    CHECK(shell.out("echo 'a \"b\" é世'\necho c") == "a \"b\" é世\r\nc\r\n");
    CHECK(shell.run("cmd /c exit 7").details["exit_code"] == 7);
}
