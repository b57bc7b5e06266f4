// Shows a call so that it cannot pass for another.
#pragma once

#include <climits>

#include "diff.hpp"

// Each row of a value but the first has a gutter, so that none looks like ours. If the call is taller than
// the screen, a last row says how it begins.
inline void print_call(Stream stream, const ma::ToolUseBlock& call, const std::optional<std::string>& diff) {
    const bool has_diff = diff && (call.name == "write" || call.name == "edit");
    const TerminalSize size = terminal_size(is_terminal(2) ? 2 : 0);
    const int columns =
        stream == Stream::keyboard || is_terminal(2) ? std::max(size.columns - 1, 20) : INT_MAX - 8;
    std::size_t rows = 0;
    std::string start;
    for (const auto& field : call.input.items()) {
        const std::string& key = field.key();
        if (has_diff && (key == "content" || key == "old_text" || key == "new_text")) continue;
        const std::string value = spelled_out(as_text(field.value()), true);
        if (key == "command" || key == "path")
            start = excerpt(value.substr(std::min(value.find_first_not_of(" \t\n"), value.size())), 1, "");
        std::string text;
        for (const std::string& line : lines_of(key + ": " += value)) {
            std::string_view rest = line;
            do {
                const std::string gutter = text.empty() ? "  " : rest.size() == line.size() ? "  | " : "  > ";
                const std::string row = fitted(
                    gutter + std::string(rest.substr(0, 4 * static_cast<std::size_t>(columns))), columns);
                rest.remove_prefix(
                    std::max(row.size() - gutter.size(), std::min<std::size_t>(rest.size(), 1)));
                text += row + "\n";
                ++rows;
            } while (!rest.empty());
        }
        screen().print(stream, text);
    }
    if (has_diff && diff->empty()) screen().print(stream, "  No line's text changes.\n");
    if (has_diff) {
        print_diff(stream, *diff);
        for (const std::string& line : lines_of(*diff))
            rows += 1 + (spelled_out(line).size() + 2) / static_cast<std::size_t>(columns);
    }
    if (rows + 3 > static_cast<std::size_t>(size.rows))
        screen().print(
            stream,
            "The call has " + std::to_string(rows) + " rows, so scroll up. It begins: " + start + "\n",
            Colour::yellow);
}
