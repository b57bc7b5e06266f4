// Child processes.
#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "os/confinement.hpp"
#include "os/handle.hpp"
#include "os/system.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

struct Command {
    Strings argv;  // the first is looked up in PATH
    fs::path directory;
    Strings environment;
    std::string verbatim{};  // on Windows, the end of the command line, for a program that splits it itself
    std::optional<Confinement> confinement{};
};

inline constexpr const char* command_too_long =
    "The command is too long for the system; put it in a file and run that";

struct ExitStatus {
    std::int64_t code = -1;  // 128 + signal if a signal ended it; -1 if unknown
    int signal = 0;
};

// Such as "Segmentation fault".
std::string signal_name(int number);

// A command in a session or job of its own, with empty input, default signal handling and no other
// descriptors.
class Process {
public:
    // Takes output from stream 0 (standard output) or 1 (standard error).
    using Reader = std::function<void(std::size_t stream, std::string_view bytes)>;

    explicit Process(Command command);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    // Ends the session if the command still runs or anything still holds its pipes. One that cannot be ended
    // is left to a thread, which reaps it when it exits.
    ~Process();

    // Reads output until the command exits (true), or the deadline passes or the token is cancelled.
    bool wait(Clock::time_point deadline, const CancelToken& cancel, const Reader& reader);
    // Reads output until nothing holds the pipes, the deadline passes or the token is cancelled.
    void drain(Clock::time_point deadline, const CancelToken& cancel, const Reader& reader);
    // Sends SIGTERM to the whole session, and SIGKILL after at most `grace`. Returns the processes that we
    // may not signal, as under sudo.
    std::vector<int> terminate(Millis grace, const CancelToken& hurry, const Reader& reader);

    bool pipes_open() const { return pipes_[0] || pipes_[1]; }
    ExitStatus status() const { return status_.value_or(ExitStatus{}); }

private:
    bool read_when_ready(Clock::time_point deadline, const CancelToken& cancel, const Reader& reader);
    std::size_t read_pipe(std::size_t stream, const Reader& reader);
    void look_for_exit();
    int bytes_waiting(std::size_t stream) const;
    std::vector<int> end_all(bool by_force) const;

    std::array<Handle, 2> pipes_;
    Handle exit_notice_;  // readable once the command has exited, if the system offers that
    std::optional<ExitStatus> status_;
#ifdef _WIN32
    Handle group_;  // the job
#else
    int pid_ = 0;
    bool reporter_ = false;  // a shell runs the command and writes its status to exit_notice_
#endif
};

// Keeps reading for jobs that outlive their shell, so that they neither block nor get SIGPIPE.
class BackgroundJobs {
public:
    // Ends the jobs that still hold their pipes.
    ~BackgroundJobs();
    // These are safe from any thread. `command` is the text that has started the job.
    void adopt(std::unique_ptr<Process> process, std::string command);
    // Ends them now, and returns their commands.
    Strings end_all();

private:
    struct Reader {
        ~Reader() {
            if (thread.joinable()) thread.join();
        }
        std::unique_ptr<Process> job;  // only the thread uses it
        std::thread thread;
        std::string command;
        std::atomic<bool> done{false};
    };

    void forget_inherited();

    Owner owner_;
    CancelToken stop_;
    std::mutex mutex_;
    std::list<Reader> readers_;
};

}  // namespace mini_agent::detail
