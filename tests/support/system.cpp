// The parts of support.hpp that depend on the system.
#include "support.hpp"

[[noreturn]] static void fail_command(const std::string& command, const std::string& output) {
    throw std::runtime_error("failed: " + command + "\n" + output);
}

#ifdef _WIN32
#include <windows.h>

static void set_variable(const std::string& name, const std::optional<std::string>& value) {
    ::_putenv_s(name.c_str(), value.value_or("").c_str());
}

void TempDir::run(const std::string& command) const {
    const TempDir log;
    const std::wstring line = L"cd /d \"" + path_.native() + L"\" && " + ma::Path(command).native() +
                              L" >\"" + (log / "output").native() + L"\" 2>&1";
    if (::_wsystem(line.c_str()) != 0) fail_command(command, log.read("output"));
}

void TempDir::shell(const std::string& command) const {
    const ma::ToolResult result = ma::bash_tool(path_)({{"command", command}});
    if (result.details["exit_code"] != 0) fail_command(command, result.output);
}

void TempDir::link(const std::string& name, const fs::path& target) const {
    const fs::path from = *this / name;
    const DWORD kind = fs::is_directory(from.parent_path() / target) ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0;
    ::CreateSymbolicLinkW(from.c_str(), fs::path(target).make_preferred().c_str(),
                          kind | 2);  // 2: also without privilege
}

bool is_alive(int pid) {
    HANDLE process = ::OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(pid));
    const bool alive = process && ::WaitForSingleObject(process, 0) == WAIT_TIMEOUT;
    if (process) ::CloseHandle(process);
    return alive;
}

Need needs_links() {
    const TempDir dir;
    dir.link("link", dir.write("f", ""));
    return {fs::exists(dir / "link"), "no symbolic link can be made here"};
}

Need needs_git() {
    return {has(ma::bash_tool().schema().description, "a bash command"), "Git for Windows is not here"};
}

#else
#include <sys/resource.h>

#include <csignal>

static void set_variable(const std::string& name, const std::optional<std::string>& value) {
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
}

void TempDir::run(const std::string& command) const { shell(command); }

void TempDir::shell(const std::string& command) const {
    const TempDir log;
    const std::string line =
        "cd '" + path_.string() + "' && (" + command + ") >'" + (log / "output").string() + "' 2>&1";
    if (std::system(line.c_str()) != 0) fail_command(command, log.read("output"));
}

void TempDir::link(const std::string& name, const fs::path& target) const {
    fs::create_symlink(target, *this / name);
}

bool is_alive(int pid) {
#ifdef __linux__
    const std::string status = read_file("/proc/" + std::to_string(pid) + "/stat");
    return !status.empty() && !has(status, ") Z ");
#else
    return ::kill(pid, 0) == 0;
#endif
}

Need needs_links() { return {true, ""}; }
Need needs_git() { return {true, ""}; }

static std::uint64_t set_file_size_limit(std::uint64_t bytes) {
    rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    const std::uint64_t before = std::exchange(limit.rlim_cur, bytes);
    ::setrlimit(RLIMIT_FSIZE, &limit);
    return before;
}

FullDisk::FullDisk(std::size_t bytes) : before_(set_file_size_limit(bytes)) { std::signal(SIGXFSZ, SIG_IGN); }

FullDisk::~FullDisk() { set_file_size_limit(before_); }
#endif

ScopedVariable::ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)) {
    if (const char* before = std::getenv(name_.c_str())) before_ = before;
    set_variable(name_, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, before_); }
