// The parts of process.hpp that are the same on every system.
#include "os/process.hpp"

#include "os/system.hpp"

namespace mini_agent::detail {

bool Process::wait(Clock::time_point deadline, const CancelToken& cancel, const Reader& reader) {
    while (!status_ && read_when_ready(deadline, cancel, reader)) {
    }
    if (!status_) return false;
    // Take what the pipes hold now and one read more, to see their end; a background job may never stop.
    for (const std::size_t stream : {0U, 1U}) {
        int left = bytes_waiting(stream);
        while (pipes_[stream] && left >= 0) {
            const std::size_t size = read_pipe(stream, reader);
            left = size == 0 ? -1 : left - static_cast<int>(size);
        }
    }
    return true;
}

void Process::drain(Clock::time_point deadline, const CancelToken& cancel, const Reader& reader) {
    while ((pipes_open() || !status_) && read_when_ready(deadline, cancel, reader)) {
    }
}

std::vector<int> Process::terminate(Millis grace, const CancelToken& hurry, const Reader& reader) {
    constexpr Millis moment(30);
    const CancelToken patient;
    end_all(false);
    drain(deadline_after(grace), hurry, reader);
    drain(deadline_after(moment), patient, reader);
    std::vector<int> out_of_reach = end_all(true);
    if (out_of_reach.empty()) drain(deadline_after(moment), patient, reader);
    return out_of_reach;
}

BackgroundJobs::~BackgroundJobs() {
    forget_inherited();
    stop_.cancel();  // the readers wait for their threads
}

// A forked child has none of the threads, so their readers must never be destroyed.
void BackgroundJobs::forget_inherited() {
    if (!owner_.take_over()) return;
    new (&readers_) std::list<Reader>();
}

Strings BackgroundJobs::end_all() {
    const std::lock_guard lock(mutex_);
    forget_inherited();
    Strings commands;
    for (const Reader& reader : readers_) {
        if (!reader.done) commands.push_back(reader.command);
    }
    std::exchange(stop_, {}).cancel();
    readers_.clear();
    return commands;
}

void BackgroundJobs::adopt(std::unique_ptr<Process> process, std::string command) {
    const std::lock_guard lock(mutex_);
    forget_inherited();
    readers_.remove_if([](const Reader& reader) { return reader.done.load(); });
    Reader& reader = readers_.emplace_back();
    reader.command = std::move(command);
    reader.job = std::move(process);
    reader.thread = start_thread([&reader, stop = stop_] {
        (void)guarded([&] {
            reader.job->drain(never, stop, nullptr);
            if (reader.job->pipes_open()) reader.job->terminate({}, stop, nullptr);
        });
        reader.job.reset();
        reader.done = true;
    });
}

}  // namespace mini_agent::detail
