// Server-sent events: bytes in, events out.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/failure.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// The limit on a line, an event and a reply.
inline constexpr std::size_t max_reply_size = std::size_t{32} << 20;

inline void require_within_limit(std::size_t size, const char* what) {
    if (size <= max_reply_size) return;
    fail(ErrorKind::bad_reply, "The server sent ", what, " larger than the limit of 32 MiB");
}

class SseParser {
public:
    using Handler = std::function<void(std::string_view name, std::string_view data)>;

    explicit SseParser(Handler handler) : handler_(std::move(handler)) {}

    // Takes a piece of the stream, which may be cut anywhere.
    MINI_AGENT_DETAIL_HOT void feed(std::string_view bytes) {
        std::size_t lf = bytes.find('\n');
        std::size_t cr = bytes.find('\r');
        for (std::size_t at = 0; at < bytes.size();) {
            if (std::exchange(after_cr_, false) && bytes[at] == '\n') {
                ++at;
                continue;
            }
            if (lf < at) lf = bytes.find('\n', at);
            if (cr < at) cr = bytes.find('\r', at);
            const std::size_t end = std::min(lf, cr);
            const std::string_view piece = bytes.substr(at, end - at);
            require_within_limit(line_.size() + piece.size(), "a line");
            if (end == npos) {
                line_ += piece;
                return;
            }
            take_line(line_.empty() ? piece : line_.append(piece));
            line_.clear();
            after_cr_ = end == cr;
            at = end + 1;
        }
    }

    // Passes on a last event that lacks its blank line.
    void finish() { feed("\n\n"); }

private:
    MINI_AGENT_DETAIL_HOT void take_line(std::string_view line) {
        if (std::exchange(first_line_, false) && starts_with(line, utf8_bom))
            line.remove_prefix(utf8_bom.size());
        if (line.empty()) {
            if (!data_.empty()) handler_(name_, std::string_view(data_).substr(0, data_.size() - 1));
            name_.clear();
            data_.clear();
            return;
        }
        const std::string_view field = line.substr(0, line.find(':'));
        std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
        if (starts_with(value, " ")) value.remove_prefix(1);
        if (field == "event") name_ = value;
        if (field != "data") return;
        require_within_limit(data_.size() + value.size(), "an event");
        data_.append(value).push_back('\n');
    }

    Handler handler_;
    std::string line_;  // the start of a line whose end has not come
    std::string name_;
    std::string data_;
    bool after_cr_ = false;
    bool first_line_ = true;
};

}  // namespace mini_agent::detail
