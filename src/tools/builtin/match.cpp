#include "tools/builtin/match.hpp"

#include "core/text.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

Match find_match(std::string_view content, std::string_view wanted, const CancelToken& cancel) {
    const bool has_bare_newline = contains(replace_all(wanted, "\r\n", ""), "\n");
    const bool fold = has_bare_newline && contains(content, "\r\n");
    const std::string folded_wanted = replace_all(wanted, "\r\n", "\n");
    if (fold) wanted = folded_wanted;
    const std::string folded = fold ? replace_all(content, "\r\n", "\n") : "";
    const std::string_view text = fold ? folded : content;
    Match match;
    for (std::size_t at = text.find(wanted); at != std::string_view::npos; at = text.find(wanted, at + 1)) {
        fail_if_cancelled(cancel);
        if (match.count++ == 0) match.begin = at;
    }
    if (match.count == 0) return match;
    const auto advance = [&](std::size_t at, std::size_t steps) {
        if (!fold) return at + steps;
        for (; steps > 0; --steps) at += content.substr(at, 2) == "\r\n" ? 2U : 1U;
        return at;
    };
    match.begin = advance(0, match.begin);
    match.end = advance(match.begin, wanted.size());
    return match;
}

std::string with_line_ending(std::string_view text, std::string_view content, const Match& match) {
    std::size_t newline = content.find('\n', match.begin);
    if (newline == std::string_view::npos) newline = content.rfind('\n');
    const bool crlf = newline != std::string_view::npos && newline > 0 && content[newline - 1] == '\r';
    return crlf ? replace_all(replace_all(text, "\r\n", "\n"), "\n", "\r\n") : std::string(text);
}

}  // namespace mini_agent::detail
