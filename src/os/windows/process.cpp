// A command runs in a job object, which all that it starts is in too.
#include "os/system.hpp"
#include "os/windows/program.hpp"

namespace mini_agent::detail {

std::string signal_name(int /*number*/) { return ""; }

// Only a named pipe can be read in a way that can be cancelled.
static Handle make_pipe(Handle& reading_end) {
    const std::wstring name = LR"(\\.\pipe\mini_agent-)" + to_wide(random_id());
    reading_end = owned(::CreateNamedPipeW(
        name.c_str(), PIPE_ACCESS_INBOUND | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
        PIPE_REJECT_REMOTE_CLIENTS, 1, 0, static_cast<DWORD>(chunk_size), 0, PrivateAccess().get()));
    if (!reading_end) return {};
    return owned(::CreateFileW(name.c_str(), GENERIC_WRITE | FILE_READ_ATTRIBUTES, 0, nullptr, OPEN_EXISTING,
                               0, nullptr));
}

static bool end_with_last_handle(const Handle& job, bool ends) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
    limits.BasicLimitInformation.LimitFlags = ends ? JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE : 0;
    return ::SetInformationJobObject(native(job), JobObjectExtendedLimitInformation, &limits,
                                     sizeof limits) != FALSE;
}

Process::Process(Command command) {
    if (command.confinement) require_confinement(command.confinement->has_network);
    const auto require = [&](bool done) {
        LastError error;
        if (done) return;
        if (error.code == ERROR_FILENAME_EXCED_RANGE) reject(command_too_long);
        const bool has_folder = !command.directory.empty();
        if (has_folder && is_missing(command.directory)) error.code = ERROR_PATH_NOT_FOUND;
        error.cannot("start",
                     to_path(command.argv[0] + (has_folder ? " in " + to_text(command.directory) : "")));
    };
    const fs::path program = find_program(command.argv[0]);
    ::SetLastError(ERROR_FILE_NOT_FOUND);
    require(!program.empty());
    std::wstring line = command_line(command);
    std::wstring environment = environment_block(command);
    if (line.size() >= 32767 ||
        any_of(command.environment, [](const std::string& v) { return to_wide(v).size() >= 32767; }))
        reject(command_too_long);

    group_ = owned(::CreateJobObjectW(nullptr, nullptr));
    require(group_ && end_with_last_handle(group_, true));
    const Handle streams[] = {owned(::CreateFileW(L"NUL", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                                  nullptr, OPEN_EXISTING, 0, nullptr)),
                              make_pipe(pipes_[0]), make_pipe(pipes_[1])};
    HANDLE inherited[] = {native(streams[0]), native(streams[1]), native(streams[2])};
    for (HANDLE stream : inherited)
        require(::SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) != FALSE);

    SIZE_T size = 0;
    ::InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
    std::vector<BYTE> room(size);
    STARTUPINFOEXW startup{};
    startup.StartupInfo.cb = sizeof startup;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    startup.StartupInfo.hStdInput = inherited[0];
    startup.StartupInfo.hStdOutput = inherited[1];
    startup.StartupInfo.hStdError = inherited[2];
    startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(room.data());
    require(::InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size) != FALSE);
    const std::unique_ptr<_PROC_THREAD_ATTRIBUTE_LIST, decltype(&::DeleteProcThreadAttributeList)> attributes(
        startup.lpAttributeList, ::DeleteProcThreadAttributeList);
    require(::UpdateProcThreadAttribute(attributes.get(), 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inherited,
                                        sizeof inherited, nullptr, nullptr) != FALSE);

    // It gets a hidden console of its own, so the user's Ctrl-C and keyboard do not reach it.
    constexpr DWORD flags =
        CREATE_SUSPENDED | CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    const fs::path directory = command.directory.empty() ? fs::path() : absolute_path(command.directory);
    PROCESS_INFORMATION started{};
    require(::CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, flags, environment.data(),
                             directory.empty() ? nullptr : directory.c_str(), &startup.StartupInfo,
                             &started) != FALSE);
    exit_notice_ = owned(started.hProcess);
    const Handle thread = owned(started.hThread);
    if (!::AssignProcessToJobObject(native(group_), started.hProcess)) {
        const LastError error;
        ::TerminateProcess(started.hProcess, 1);
        error.cannot("make a job for", program);
    }
    ::ResumeThread(started.hThread);
}

Process::~Process() {
    if (!status_ || pipes_open()) {
        end_all(true);
    } else {
        end_with_last_handle(group_, false);
    }
}

// There is no gentler way that every program heeds.
std::vector<int> Process::end_all(bool /*by_force*/) const {
    ::TerminateJobObject(native(group_), 1);
    return {};
}

void Process::look_for_exit() {
    DWORD code = 0;
    if (::WaitForSingleObject(native(exit_notice_), 0) != WAIT_OBJECT_0) return;
    status_ = ::GetExitCodeProcess(native(exit_notice_), &code) ? ExitStatus{code, 0} : ExitStatus{};
    exit_notice_ = Handle();
}

// A read that is under way. Cancelling it loses nothing.
class PipeRead {
public:
    explicit PipeRead(Handle& pipe) : pipe_(pipe) {
        state_.hEvent = event_ ? native(event_) : nullptr;
        under_way_ = pipe && (::ReadFile(native(pipe), buffer_, sizeof buffer_, nullptr, &state_) ||
                              ::GetLastError() == ERROR_IO_PENDING);
        if (!under_way_) pipe_ = Handle();
    }
    PipeRead(const PipeRead&) = delete;
    PipeRead& operator=(const PipeRead&) = delete;
    ~PipeRead() { finish(); }

    HANDLE event() const { return under_way_ ? state_.hEvent : nullptr; }

    // What has come so far. At its end the pipe is closed.
    std::string_view finish() {
        if (!std::exchange(under_way_, false)) return {};
        DWORD count = 0;
        ::CancelIoEx(native(pipe_), &state_);
        if (!::GetOverlappedResult(native(pipe_), &state_, &count, TRUE) &&
            ::GetLastError() != ERROR_OPERATION_ABORTED)
            pipe_ = Handle();
        return {buffer_, count};
    }

private:
    Handle& pipe_;
    Handle event_ = make_event();
    OVERLAPPED state_{};
    bool under_way_ = false;
    char buffer_[32768];
};

int Process::bytes_waiting(std::size_t stream) const {
    DWORD count = 0;
    if (pipes_[stream]) ::PeekNamedPipe(native(pipes_[stream]), nullptr, 0, nullptr, &count, nullptr);
    return static_cast<int>(count);
}

std::size_t Process::read_pipe(std::size_t stream, const Reader& reader) {
    PipeRead read(pipes_[stream]);
    const std::string_view bytes = read.finish();
    if (reader && !bytes.empty()) reader(stream, bytes);
    return bytes.size();
}

bool Process::read_when_ready(Clock::time_point deadline, const CancelToken& cancel, const Reader& reader) {
    PipeRead reads[] = {PipeRead(pipes_[0]), PipeRead(pipes_[1])};
    std::vector<HANDLE> handles = {reads[0].event(), reads[1].event(),
                                   exit_notice_ ? native(exit_notice_) : nullptr};
    handles.erase(std::remove(handles.begin(), handles.end(), nullptr), handles.end());
    if (!handles.empty()) wait_signalled(handles, deadline, cancel);
    for (const std::size_t stream : {0U, 1U}) {
        if (const std::string_view bytes = reads[stream].finish(); reader && !bytes.empty())
            reader(stream, bytes);
    }
    if (exit_notice_) look_for_exit();
    return !cancel.cancelled() && Clock::now() < deadline;
}

}  // namespace mini_agent::detail
