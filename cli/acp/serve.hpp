// The server on the standard streams.
#pragma once

#include "output.hpp"
#include "server.hpp"

namespace acp {

// Ends the process when its input ends, its output breaks or a signal comes.
[[noreturn]] inline void serve(Options flags) {
    if (flags.session.folder.empty()) flags.session.folder = to_text(root_of_sessions() / "acp");
    flags.agent.provider = ma::anthropic_provider(flags.provider);
    const ma::CancelToken stop;
    std::atomic<int> signal{0};
    watch_signals({[&](int number) { return signal = number, stop.cancel(), true; },
                   [](const std::function<void()>& suspend) { suspend(); }, [] {}});

    Output output(stop);
    std::mutex mutex;  // for the server
    std::optional<Server> server(
        std::in_place, std::move(flags), [&](const std::string& line) { output.write(line); }, stop);
    std::thread([&] {
        std::string line;
        const auto pass_on = [&] {
            const std::lock_guard<std::mutex> lock(mutex);
            server->take_line(std::exchange(line, {}));
        };
        std::vector<char> buffer(65536);
        for (std::ptrdiff_t count = 0; (count = read_some(0, buffer.data(), buffer.size())) > 0;) {
            for (const char c : std::string_view(buffer.data(), static_cast<std::size_t>(count))) {
                if (c == '\n') pass_on();
                if (c != '\n' && line.size() <= max_line) line += c;
            }
        }
        pass_on();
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
