// The end of a command's output as text, in bounded memory.
#pragma once

#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

// The length of the escape sequence that `text` starts with (ECMA-48), or npos if it has not ended yet.
static std::size_t escape_length(std::string_view text) {
    if (text.size() < 2) return npos;
    if (contains("]PX^_", text.substr(1, 1))) {
        // A string ends with BEL or with ESC \, which is a sequence itself. A stray one takes at most its
        // line.
        const std::size_t end = text.find_first_of("\a\x1B\n", 2);
        return end != npos && text[end] == '\a' ? end + 1 : end;
    }
    const bool control = text[1] == '[';
    std::size_t at = control ? 2 : 1;
    while (at < text.size() && text[at] >= 0x20 && text[at] < (control ? 0x40 : 0x30)) ++at;
    if (at == text.size()) return npos;
    return text[at] >= 0x30 && text[at] < 0x7F ? at + 1 : at;
}

// Removes escape sequences and NULs from `raw`, and takes all of it but a sequence or a character that has
// not ended.
inline std::string take_plain_text(std::string& raw) {
    std::string text;
    std::string_view rest(raw.data(), raw.size() - unfinished_bytes(raw));
    while (!rest.empty()) {
        const std::size_t plain = plain_length(rest, [](char c) { return c == '\x1B' || c == '\0'; });
        text += rest.substr(0, plain);
        rest.remove_prefix(plain);
        const std::size_t length = starts_with(rest, "\x1B") ? escape_length(rest) : 1;
        // A sequence that has not ended after this much is taken for stray.
        if (length == npos && rest.size() < long_line) break;
        rest.remove_prefix(std::min(length, rest.size()));
    }
    raw.erase(0, static_cast<std::size_t>(rest.data() - raw.data()));
    return text;
}

// Of a flood, it keeps a little more than can be shown.
class Tail {
public:
    void add(std::string_view piece) {
        if (const std::size_t first = piece.find('\n'); first != npos) {
            const std::size_t last = piece.rfind('\n') + 1;
            end_line(piece.substr(0, first));
            text += piece.substr(first, last - first);
            piece.remove_prefix(last);
        }
        line_ += piece;
        if (text.size() > 16 * max_output_bytes) condense(long_line);
        if (line_.size() <= 4 * max_output_bytes) return;
        omitted_ += line_.size() - 2 * long_line;
        line_.erase(long_line, line_.size() - 2 * long_line);
    }

    void end_line(std::string_view rest) {
        line_ += rest;
        shortened_lines = shortened_lines || omitted_ > 0;
        text += omitted_ > 0 ? shortened_line(line_, std::exchange(omitted_, 0)) : line_;
        line_.clear();
    }

    // Drops the lines that cannot be shown. A line loses its middle if it is over `longest`, or if
    // it has a CR inside, as a progress bar does.
    MINI_AGENT_DETAIL_HOT void condense(std::size_t longest) {
        const auto is_long = [&](std::string_view line) {
            return line.size() > 3 * line_end && (line.size() > longest || contains(trim(line), "\r"));
        };
        std::vector<std::string_view> kept;  // from the last line up
        std::string_view rest = text;
        for (std::size_t size = 0;
             !rest.empty() && size <= max_output_bytes && kept.size() <= max_output_lines;) {
            kept.push_back(rest.substr(rest.substr(0, rest.size() - 1).rfind('\n') + 1));
            rest.remove_suffix(kept.back().size());
            size += is_long(kept.back()) ? 2 * line_end : kept.back().size();
        }
        dropped_lines = dropped_lines || !rest.empty();
        std::string shown;
        for (auto line = kept.rbegin(); line != kept.rend(); ++line) {
            shortened_lines = shortened_lines || is_long(*line);
            if (is_long(*line)) {
                shown += shortened_line(*line);
            } else {
                shown += *line;
            }
        }
        text.assign(shown);  // which keeps the room
    }

    std::string text;  // of the lines that have ended
    bool dropped_lines = false;
    bool shortened_lines = false;

private:
    std::string line_;
    std::uint64_t omitted_ = 0;  // from the middle of line_
};

}  // namespace mini_agent::detail
