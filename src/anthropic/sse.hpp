// Server-sent events: bytes in, events out.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace mini_agent::detail {

// The limit on a line, an event and a reply.
inline constexpr std::size_t max_reply_size = std::size_t{32} << 20;
void require_within_limit(std::size_t size, const char* what);

class SseParser {
public:
    using Handler = std::function<void(std::string_view name, std::string_view data)>;

    explicit SseParser(Handler handler) : handler_(std::move(handler)) {}

    // Takes a piece of the stream, which may be cut anywhere.
    void feed(std::string_view bytes);
    // Passes on a last event that lacks its blank line.
    void finish() { feed("\n\n"); }

private:
    void take_line(std::string_view line);

    Handler handler_;
    std::string line_;  // the start of a line whose end has not come
    std::string name_;
    std::string data_;
    bool after_cr_ = false;
    bool first_line_ = true;
};

}  // namespace mini_agent::detail
