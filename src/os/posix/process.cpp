#include "os/process.hpp"

#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#ifdef __APPLE__
#include <libproc.h>
#endif

#include <charconv>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/failure.hpp"
#include "os/file.hpp"
#include "os/posix/system.hpp"
#include "os/shell.hpp"
#include "os/system.hpp"

namespace mini_agent::detail {

int process_id() noexcept { return ::getpid(); }

std::string default_shell() { return "bash"; }

void add_native_shell_call(Command& command, const std::string& shell, const std::string& text) {
    // A launcher such as ssh would not pass a variable on.
    const bool has_launcher = !command.argv.empty();
    if (!has_launcher) return add_call_through_variable(command, shell, text);
    command.argv.insert(command.argv.end(), {shell, "-c", "--", text});
}

std::string signal_name(int number) { return ::strsignal(number); }

#ifdef __APPLE__
static std::vector<int> all_processes() {
    std::vector<int> pids(static_cast<std::size_t>(std::max(::proc_listallpids(nullptr, 0), 0)) + 256);
    const int count = ::proc_listallpids(pids.data(), static_cast<int>(pids.size() * sizeof(int)));
    pids.resize(static_cast<std::size_t>(std::max(count, 0)));
    return pids;
}
#else
// The entries of a directory such as /proc that are numbers; none if it cannot be read.
static std::vector<int> numbered_entries(const char* directory) {
    std::vector<int> numbers;
    std::error_code error;
    for (fs::directory_iterator it(directory, error), end; !error && it != end; it.increment(error)) {
        const std::string name = it->path().filename();
        int number = 0;
        if (std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc()) {
            numbers.push_back(number);
        }
    }
    return numbers;
}

static std::vector<int> all_processes() { return numbered_entries("/proc"); }
#endif

static std::vector<char*> c_strings(Strings& strings) {
    std::vector<char*> pointers(strings.size() + 1);
    std::transform(strings.begin(), strings.end(), pointers.begin(), [](std::string& s) { return s.data(); });
    return pointers;
}

// Starts the command with `outputs` as its descriptors 1, 2, ... Unlike fork, posix_spawn takes no longer
// in a large host, and is safe in one with threads.
static pid_t spawn(Command& command, const std::vector<int>& outputs) {
    const std::vector<char*> argv = c_strings(command.argv);
    const std::vector<char*> environment = c_strings(command.environment);
    int flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int next = STDOUT_FILENO;
    for (const int fd : outputs) ::posix_spawn_file_actions_adddup2(&actions, fd, next++);
#if defined(__APPLE__) && __ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__ >= 260000
    const auto add_chdir = ::posix_spawn_file_actions_addchdir;  // earlier versions lack this name
#else
    const auto add_chdir = ::posix_spawn_file_actions_addchdir_np;
#endif
    if (!command.directory.empty()) add_chdir(&actions, command.directory.c_str());
#if defined(__APPLE__)
    flags |= POSIX_SPAWN_CLOEXEC_DEFAULT;
#elif defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
    ::posix_spawn_file_actions_addclosefrom_np(&actions, next);
#else
    for (const int fd : numbered_entries("/dev/fd")) {
        if (fd >= next) ::posix_spawn_file_actions_addclose(&actions, fd);
    }
#endif
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, static_cast<short>(flags));
    sigset_t set;
    sigemptyset(&set);
    ::posix_spawnattr_setsigmask(&attributes, &set);
    sigfillset(&set);
    ::posix_spawnattr_setsigdefault(&attributes, &set);

    pid_t pid = 0;
    const int error = ::posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environment.data());
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error == E2BIG) reject(command_too_long);
    const std::string where = command.directory.empty() ? "" : " in " + command.directory.string();
    if (error != 0) fail_errno(concat("Cannot start ", command.argv[0], where), error);
    return pid;
}

// A host that ignores or handles SIGCHLD may take a child's status before we can.
static bool host_takes_exit_status() {
    struct sigaction action {};
    ::sigaction(SIGCHLD, nullptr, &action);
    return action.sa_handler != SIG_DFL || (action.sa_flags & SA_NOCLDWAIT) != 0;
}

Process::Process(Command command) : reporter_(host_takes_exit_status()) {
    if (reporter_) {
        command.argv.insert(command.argv.begin(),
                            {"/bin/sh", "-c", "(exec \"$@\" 3>&-); s=$?; exec >&- 2>&-; echo $s >&3", "sh"});
    }
    std::vector<Pipe> pipes(reporter_ ? 3 : 2);
    std::vector<int> outputs;
    for (const Pipe& pipe : pipes) {
        if (!pipe.read || !pipe.write) fail_errno("Cannot start " + command.argv[0]);
        outputs.push_back(pipe.write.get());
    }
    const auto start = [&] { pid_ = spawn(command, outputs); };
    if (command.confinement) {
        while_confined(*command.confinement, start);
    } else {
        start();
    }
    pipes_ = {std::move(pipes[0].read), std::move(pipes[1].read)};
    if (reporter_) exit_notice_ = std::move(pipes[2].read);
#ifdef MINI_AGENT_DETAIL_HAS_PIDFD
    if (!reporter_) exit_notice_ = Handle(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
#endif
}

static void reap(pid_t pid) {
    while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
}

Process::~Process() {
    if (!status_ || pipes_open()) end_all(true);
    if (!status_) wait(deadline_after(Millis(30)), {}, nullptr);
    if (status_) {
        if (!reporter_) reap(pid_);
        return;
    }
    // We may not signal it, or it is stuck in the kernel.
    (void)guarded([&] { start_thread([pid = pid_] { reap(pid); }).detach(); });
}

std::vector<int> Process::end_all(bool by_force) const {
    const int number = by_force ? SIGKILL : SIGTERM;
    ::kill(-pid_, number);
    std::vector<int> members = all_processes();
    if (members.empty()) members.push_back(pid_);
    std::vector<int> out_of_reach;
    for (const pid_t pid : members) {
        if (::getsid(pid) != pid_) continue;
        // Programs such as timeout(1) move to a process group of their own, but stay in the session.
        const bool has_had_signal = ::getpgid(pid) == pid_;
        const bool failed = ::kill(pid, has_had_signal ? 0 : number) != 0;
        if (failed && errno == EPERM) out_of_reach.push_back(pid);
    }
    return out_of_reach;
}

static ExitStatus exit_status_in(const siginfo_t& info) {
    if (info.si_code == CLD_EXITED) return {info.si_status, 0};
    return {128 + info.si_status, info.si_status};
}

void Process::look_for_exit() {
    if (reporter_) {
        char text[8];
        const ssize_t size = ::read(exit_notice_.get(), text, sizeof text);
        if (size < 0) return;
        status_.emplace();
        std::from_chars(text, text + size, status_->code);
        reap(pid_);
    } else {
        // WNOWAIT leaves a zombie until the destructor, so that no other session can get our id.
        siginfo_t info{};
        const bool lost = ::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) != 0;
        // macOS also reports a child that has only been stopped.
        const bool ended =
            info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
        const bool still_runs = info.si_pid == 0 || !ended;
        if (!lost && still_runs) return;
        status_ = lost ? ExitStatus{} : exit_status_in(info);
    }
    exit_notice_ = Handle();
}

int Process::bytes_waiting(std::size_t stream) const {
    int count = 0;
    ::ioctl(pipes_[stream].get(), FIONREAD, &count);
    return count;
}

std::size_t Process::read_pipe(std::size_t stream, const Reader& reader) {
    char buffer[chunk_size];
    const ssize_t size = ::read(pipes_[stream].get(), buffer, sizeof buffer);
    if (size == 0) pipes_[stream] = Handle();
    if (size <= 0) return 0;
    if (reader) reader(stream, std::string_view(buffer, static_cast<std::size_t>(size)));
    return static_cast<std::size_t>(size);
}

bool Process::read_when_ready(Clock::time_point deadline, const CancelToken& cancel, const Reader& reader) {
    std::vector<pollfd> fds = {
        {pipes_[0].get(), POLLIN, 0}, {pipes_[1].get(), POLLIN, 0}, {exit_notice_.get(), POLLIN, 0}};
    const bool must_ask = !status_ && !exit_notice_;
    const Millis between_looks(pipes_open() ? 20 : 1);
    const auto next_look = must_ask ? deadline_after(between_looks) : never;
    wait_ready(fds, std::min(deadline, next_look), cancel);
    for (const std::size_t stream : {0U, 1U}) {
        if (fds[stream].revents != 0) read_pipe(stream, reader);
    }
    if (must_ask || fds[2].revents != 0) look_for_exit();
    return !cancel.cancelled() && Clock::now() < deadline;
}

}  // namespace mini_agent::detail
