#include "tools/builtin/match.hpp"

#include "core/text.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

// For each start of `text`, the length of the longest shorter start that it also ends with.
static std::vector<std::size_t> borders_of(std::string_view text) {
    std::vector<std::size_t> borders(text.size() + 1);
    for (std::size_t end = 2, length = 0; end <= text.size(); ++end) {
        while (length > 0 && text[length] != text[end - 1]) length = borders[length];
        if (text[length] == text[end - 1]) ++length;
        borders[end] = length;
    }
    return borders;
}

// Knuth-Morris-Pratt. The standard library's searches are quadratic on repeats, and cannot be aborted.
Match find_match(std::string_view content, std::string_view wanted, const CancelToken& cancel) {
    const bool fold = contains(replace_all(wanted, "\r\n", ""), "\n");
    const std::string folded = replace_all(wanted, "\r\n", "\n");
    if (fold) wanted = folded;
    const auto is_folded = [&](std::size_t at) {
        return fold && content[at] == '\r' && content.substr(at + 1, 1) == "\n";
    };
    const std::vector<std::size_t> borders = borders_of(wanted);
    Match match;
    for (std::size_t at = 0, length = 0; at < content.size(); ++at) {
        if (at % (std::size_t{1} << 20) == 0) fail_if_cancelled(cancel);
        if (is_folded(at)) continue;
        while (length > 0 && wanted[length] != content[at]) length = borders[length];
        if (wanted[length] == content[at]) ++length;
        if (length < wanted.size()) continue;
        if (match.count++ == 0) match.end = at + 1;
        length = borders[length];
    }
    match.begin = match.end;
    for (std::size_t left = match.count == 0 ? 0 : wanted.size(); left > 0; --left) {
        if (--match.begin > 0 && is_folded(match.begin - 1)) --match.begin;
    }
    return match;
}

std::string with_line_ending(std::string_view text, std::string_view content, const Match& match) {
    std::size_t newline = content.find('\n', match.begin);
    if (newline == std::string_view::npos) newline = content.rfind('\n');
    const bool crlf = newline != std::string_view::npos && newline > 0 && content[newline - 1] == '\r';
    return crlf ? replace_all(replace_all(text, "\r\n", "\n"), "\n", "\r\n") : std::string(text);
}

}  // namespace mini_agent::detail
