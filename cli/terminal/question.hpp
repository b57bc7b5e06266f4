// Shows a call so that it cannot pass for another.
#pragma once

#include <climits>

#include "diff.hpp"

// Each row of a value but the first has a gutter, so that none looks like ours: "|" where a line begins, and
// ">" where one is wrapped.
inline Strings rows_of_field(const std::string& key, const std::string& value, int columns) {
    const std::size_t most_bytes_in_a_row = 4 * static_cast<std::size_t>(columns);
    const Strings lines = lines_of(key + ": " + value);
    Strings rows;
    for (const std::string& line : lines) {
        std::string gutter = rows.empty() ? "  " : "  | ";
        std::string_view rest = line;
        do {
            rows.push_back(fitted(gutter + std::string(rest.substr(0, most_bytes_in_a_row)), columns));
            const std::size_t taken = std::max<std::size_t>(rows.back().size() - gutter.size(), 1);
            rest.remove_prefix(std::min(taken, rest.size()));
            gutter = "  > ";
        } while (!rest.empty());
    }
    return rows;
}

inline std::size_t count_rows_of_diff(const std::string& diff, int columns) {
    std::size_t rows = 0;
    for (const std::string& line : lines_of(diff))
        rows += 1 + (spelled_out(line).size() + 2) / static_cast<std::size_t>(columns);
    return rows;
}

inline std::string beginning_of(const std::string& value) {
    const std::size_t first_visible = std::min(value.find_first_not_of(" \t\n"), value.size());
    return first_line(value.substr(first_visible));
}

// If the call is taller than the screen, a last row says how it begins.
inline void print_call(Stream stream, const ma::ToolUseBlock& call, const std::optional<std::string>& diff) {
    const bool has_diff = diff && is_among(call.name, {"write", "edit"});
    const TerminalSize size = terminal_size(is_terminal(2) ? 2 : 0);
    const bool goes_to_terminal = stream == Stream::keyboard || is_terminal(2);
    const int columns = goes_to_terminal ? std::max(size.columns - 1, 20) : INT_MAX - 8;

    std::size_t height = 0;
    std::string beginning;
    for (const auto& item : call.input.items()) {
        const bool is_in_diff = has_diff && is_among(item.key(), {"content", "old_text", "new_text"});
        if (is_in_diff) continue;
        const std::string value = spelled_out(as_text(item.value()), true);
        if (is_among(item.key(), {"command", "path"})) beginning = beginning_of(value);
        const Strings rows = rows_of_field(item.key(), value, columns);
        screen().print(stream, joined(rows, "\n") + "\n");
        height += rows.size();
    }
    if (has_diff) {
        if (diff->empty()) screen().print(stream, "  No line's text changes.\n");
        print_diff(stream, *diff);
        height += count_rows_of_diff(*diff, columns);
    }
    if (height + 3 <= static_cast<std::size_t>(size.rows)) return;
    const std::string advice = "The call has " + std::to_string(height) + " rows, so scroll up.";
    screen().print(stream, advice + " It begins: " + beginning + "\n", Colour::yellow);
}
