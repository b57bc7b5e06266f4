// The server on the standard streams.
#pragma once

#include "output.hpp"
#include "server.hpp"

namespace acp {

// Passes on each line of standard input. Of one that is too long, it keeps only enough to show that.
inline void read_lines(const std::function<void(const std::string&)>& take) {
    std::string line;
    std::vector<char> buffer(65536);
    while (true) {
        const std::ptrdiff_t count = read_some(0, buffer.data(), buffer.size());
        if (count <= 0) return take(line);
        for (const char c : std::string_view(buffer.data(), static_cast<std::size_t>(count))) {
            if (c == '\n') {
                take(std::exchange(line, {}));
            } else if (line.size() <= max_line) {
                line += c;
            }
        }
    }
}

// Ends the process when its input ends, its output breaks or a signal comes.
[[noreturn]] inline void serve(Options options) {
    check_sandbox_flags(options, options.settings);
    if (options.settings.mode == Mode::no_ask && !options.settings.is_sandboxed.value_or(false))
        fail_usage("With --acp, --no-ask needs --sandbox");
    options.agent.provider = ma::anthropic_provider(options.provider);

    const ma::CancelToken stop;
    std::atomic<int> signal{0};
    SignalActions actions;
    actions.interrupt = [&](int number) {
        signal = number;
        stop.cancel();
        return true;
    };
    watch_signals(actions);

    Output output(stop);
    std::mutex mutex;  // for the server
    std::optional<Server> server;
    server.emplace(
        std::move(options), [&](const std::string& line) { output.write(line); }, stop);
    std::thread([&] {
        read_lines([&](const std::string& line) {
            const std::lock_guard<std::mutex> lock(mutex);
            server->take_line(line);
        });
        stop.cancel();
    }).detach();

    stop.wait_for(std::chrono::milliseconds::max());
    output.hurry();
    // The reader may be blocked for good, so it is locked out, and nothing that it uses is destroyed.
    mutex.lock();
    server.reset();
    output.finish();
    std::_Exit(signal != 0 ? 128 + signal : 0);
}

}  // namespace acp
