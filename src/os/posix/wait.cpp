// The wait that a CancelToken wakes.

#include <algorithm>

#include "os/posix/system.hpp"
#include "os/wait.hpp"

namespace mini_agent {

int CancelToken::State::wake_handle() {
    const std::lock_guard lock(mutex);
    if (reader && maker == ::getpid()) return reader.get();
    to_notify = -1;
    maker = ::getpid();
#ifdef MINI_AGENT_DETAIL_HAS_EVENTFD
    reader = detail::Handle(::eventfd(0, EFD_CLOEXEC));
    to_notify = reader.get();
#else
    detail::Pipe pipe;
    reader = std::move(pipe.read);
    writer = std::move(pipe.write);
    to_notify = writer.get();
#endif
    return reader.get();
}

void CancelToken::State::notify() const noexcept {
    const int saved = errno;
    const std::uint64_t one = 1;
    const int fd = to_notify;
    if (fd >= 0 && maker == ::getpid() && ::write(fd, &one, sizeof one) < 0) errno = saved;
}

namespace detail {

bool wait_ready(std::vector<pollfd>& fds, Clock::time_point deadline, const CancelToken& cancel) {
    const std::size_t count = fds.size();
    Millis longest = std::chrono::hours(24);
    for (auto* state = &Access::state(cancel); state; state = state->parent.get()) {
        fds.push_back({state->wake_handle(), POLLIN, 0});
        // Out of descriptors: look at the flag from time to time.
        if (fds.back().fd < 0) longest = Millis(20);
    }
    int ready = 0;
    // The flag is read after the descriptors exist, so no cancel() can fall between the two.
    while (ready <= 0 && !cancel.cancelled()) {
        const auto left = std::chrono::ceil<Millis>(deadline - Clock::now());
        if (left.count() <= 0) break;
        ready = ::poll(fds.data(), static_cast<nfds_t>(fds.size()),
                       static_cast<int>(std::min(left, longest).count()));
    }
    fds.resize(count);
    return ready > 0 && !cancel.cancelled();
}

void sleep_until(Clock::time_point deadline, const CancelToken& cancel) {
    std::vector<pollfd> none;
    wait_ready(none, deadline, cancel);
}

}  // namespace detail
}  // namespace mini_agent
