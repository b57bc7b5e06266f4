// Comparing two texts line by line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"
#include "files/fingerprint.hpp"
#include "os/wait.hpp"
#include "tools/tool.hpp"

namespace mini_agent::detail {

using Lines = std::vector<std::string_view>;

// These old lines have given way to these new ones. Either range may be empty.
struct Hunk {
    std::size_t old_begin;
    std::size_t old_end;
    std::size_t new_begin;
    std::size_t new_end;
};

static constexpr std::size_t context_lines = 2;

// Without their endings, LF or CRLF.
static Lines lines_of(std::string_view text, const CancelToken& cancel) {
    Lines lines;
    while (!text.empty()) {
        if (lines.size() % 65536 == 0) fail_if_cancelled(cancel);
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        lines.push_back(line.substr(0, line.size() - (ends_with(line, "\r") ? 1 : 0)));
    }
    return lines;
}

// The lines between those that both texts begin and end with.
static Hunk changed_span(const Lines& before, const Lines& after) {
    Hunk span{0, before.size(), 0, after.size()};
    const auto has_both = [&] { return span.old_begin < span.old_end && span.new_begin < span.new_end; };
    while (has_both() && before[span.old_begin] == after[span.new_begin]) {
        ++span.old_begin;
        ++span.new_begin;
    }
    while (has_both() && before[span.old_end - 1] == after[span.new_end - 1]) {
        --span.old_end;
        --span.new_end;
    }
    return span;
}

// furthest[changes][added] is the old line that can be reached with so many changes, of which so many add a
// line.
using Furthest = std::vector<std::vector<std::size_t>>;

static bool last_change_adds(const Furthest& furthest, std::size_t changes, std::size_t added) {
    return added == changes || (added > 0 && furthest[changes - 1][added - 1] > furthest[changes - 1][added]);
}

static std::size_t old_line_after_last_change(const Furthest& furthest, std::size_t changes,
                                              std::size_t added) {
    if (last_change_adds(furthest, changes, added)) return furthest[changes - 1][added - 1];
    return furthest[changes - 1][added] + 1;
}

static std::vector<Hunk> trace_back(const Furthest& furthest, std::size_t added) {
    std::vector<Hunk> hunks;
    for (std::size_t changes = furthest.size() - 1; changes > 0; --changes) {
        const std::size_t adds = last_change_adds(furthest, changes, added) ? 1 : 0;
        added -= adds;
        const std::size_t old_line = furthest[changes - 1][added];
        const std::size_t new_line = old_line + 2 * added - (changes - 1);
        if (hunks.empty() || hunks.back().old_begin != old_line + 1 - adds)
            hunks.push_back({0, old_line + 1 - adds, 0, new_line + adds});
        hunks.back().old_begin = old_line;
        hunks.back().new_begin = new_line;
    }
    std::reverse(hunks.begin(), hunks.end());
    return hunks;
}

// The fewest changes, in order. Where those would take too long to find, one hunk covers them all.
// Myers' algorithm.
static std::vector<Hunk> diff_lines(const Lines& before, const Lines& after) {
    constexpr std::size_t max_changes = 2000;
    constexpr std::size_t max_steps = 10000000;
    const Hunk span = changed_span(before, after);
    Furthest furthest;
    std::size_t steps = 0;
    for (std::size_t changes = 0; changes <= max_changes && steps < max_steps; ++changes) {
        furthest.emplace_back();
        for (std::size_t added = 0; added <= changes; ++added) {
            std::size_t old_line =
                changes == 0 ? span.old_begin : old_line_after_last_change(furthest, changes, added);
            std::size_t new_line = old_line + 2 * added - changes;
            while (old_line < span.old_end && new_line < span.new_end &&
                   before[old_line] == after[new_line]) {
                ++old_line;
                ++new_line;
                ++steps;
            }
            furthest.back().push_back(old_line);
            if (old_line == span.old_end && new_line == span.new_end) return trace_back(furthest, added);
        }
    }
    return {span};
}

// How many bytes the two share at their starts, and of the rest at their ends.
static std::pair<std::size_t, std::size_t> shared_ends(std::string_view a, std::string_view b) {
    const auto [left, right] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
    const auto tail =
        std::mismatch(a.rbegin(), std::reverse_iterator(left), b.rbegin(), std::reverse_iterator(right));
    return {left - a.begin(), tail.first - a.rbegin()};
}

// Every changed line, under a line number for each place. It stops after about `limit` bytes.
inline std::string diff(std::string_view old_text, std::string_view new_text, const CancelToken& cancel,
                        std::size_t limit = SIZE_MAX) {
    // Only the part that differs is split into lines, with those around it.
    auto [head, tail] = shared_ends(old_text, new_text);
    std::size_t end = old_text.size() - tail;
    for (std::size_t i = 0; i <= context_lines; ++i) {
        head = old_text.substr(0, head - (i > 0 && head > 0 ? 1 : 0)).rfind('\n') + 1;
        end = std::min(old_text.find('\n', end), old_text.size() - 1) + 1;
    }
    const Lines before = lines_of(old_text.substr(head, end - head), cancel);
    const Lines after =
        lines_of(new_text.substr(head, new_text.size() - (old_text.size() - end) - head), cancel);
    const std::size_t first_line = 1 + count_newlines(old_text.substr(0, head));

    std::string text;
    const auto write = [&](const char* mark, const Lines& lines, std::size_t line, std::size_t last) {
        for (; line < last && text.size() < limit; ++line) {
            fail_if_cancelled(cancel);
            text.append(mark).append(first_bytes(lines[line], limit)).push_back('\n');
        }
    };
    const std::vector<Hunk> hunks = diff_lines(before, after);
    std::size_t done = 0;  // old lines
    for (std::size_t i = 0; i < hunks.size() && text.size() < limit; ++i) {
        const Hunk& hunk = hunks[i];
        const std::size_t from = std::max(done + context_lines, hunk.old_begin) - context_lines;
        if (i == 0 || from > done) text += concat("@@ line ", first_line + from, "\n");
        write("  ", before, from, hunk.old_begin);
        write("- ", before, hunk.old_begin, hunk.old_end);
        write("+ ", after, hunk.new_begin, hunk.new_end);
        done = std::min(hunk.old_end + context_lines,
                        i + 1 < hunks.size() ? hunks[i + 1].old_begin : before.size());
        write("  ", before, hunk.old_end, done);
    }
    return mend_utf8(text.size() < limit ? std::move(text) : text + "[truncated]\n");
}

// What a preview of write or edit gives. `before` is null for a new file. For an old file that cannot be
// shown as text, `hidden_version` is its fingerprint.
inline ToolResult previewed(const std::string& path, const std::string* before, std::string after,
                            const CancelToken& cancel, const std::string& hidden_version = "") {
    ToolResult result(diff(before ? *before : std::string_view(), after, cancel));
    std::string change = path + hidden_version;
    for (const std::string_view line : split(result.output, "\n")) {
        if (starts_with(line, "+") || starts_with(line, "-")) change += line;
    }
    result.details = make_object("path", path, "old_text", before ? Json(mend_utf8(*before)) : Json(),
                                 "new_text", mend_utf8(std::move(after)), "change", fingerprint_of(change));
    return result;
}

}  // namespace mini_agent::detail
