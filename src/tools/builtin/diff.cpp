#include "tools/builtin/diff.hpp"

#include "core/text.hpp"

namespace mini_agent::detail {

using Lines = std::vector<std::string_view>;

static Lines lines_of(std::string_view text) {
    Lines lines = split(text, "\n");
    if (lines.back().empty()) lines.pop_back();
    return lines;
}

static void append_lines(std::string& diff, const char* mark, Lines::const_iterator line,
                         Lines::const_iterator end) {
    for (int shown = 0; line != end && shown < 40; ++shown, ++line) {
        const std::string_view text = line->substr(0, line->size() - (ends_with(*line, "\r") ? 1 : 0));
        const std::string_view start = first_bytes(text, 160);
        diff.append(mark).append(start).append(start.size() == text.size() ? "\n" : "...\n");
    }
    if (line != end) diff.append(mark).append("[" + std::to_string(end - line) + " more lines]\n");
}

std::string short_diff(std::string_view content, const Match& match, std::string_view replacement) {
    constexpr std::ptrdiff_t context = 2;
    std::size_t from = match.begin;
    std::size_t to = match.end;
    for (std::ptrdiff_t i = 0; i <= context; ++i) {
        const std::size_t before = from - (i > 0 && from > 0 ? 1 : 0);
        from = content.substr(0, before).rfind('\n') + 1;
        to = std::min(content.find('\n', to), content.size() - 1) + 1;
    }
    if (from == 0 && match.begin >= utf8_bom.size() && starts_with(content, utf8_bom)) from = utf8_bom.size();
    std::string edited(content.substr(from, to - from));
    edited.replace(match.begin - from, match.end - match.begin, replacement);
    const Lines before = lines_of(content.substr(from, to - from));
    const Lines after = lines_of(edited);

    const auto [old_begin, new_begin] =
        std::mismatch(before.begin(), before.end(), after.begin(), after.end());
    const auto [old_end, new_end] = std::mismatch(before.rbegin(), std::make_reverse_iterator(old_begin),
                                                  after.rbegin(), std::make_reverse_iterator(new_begin));
    std::string diff;
    append_lines(diff, "  ", old_begin - std::min(context, old_begin - before.begin()), old_begin);
    append_lines(diff, "- ", old_begin, old_end.base());
    append_lines(diff, "+ ", new_begin, new_end.base());
    append_lines(diff, "  ", old_end.base(),
                 old_end.base() + std::min(context, before.end() - old_end.base()));
    return mend_utf8(std::move(diff));
}

}  // namespace mini_agent::detail
