// --list, --tree and --usage
#pragma once

#include <ctime>

#include "../terminal/screen.hpp"
#include "../text/tokens.hpp"
#include "history.hpp"
#include "open.hpp"

inline void print_sessions(const SessionChoice& choice) {
    const std::filesystem::path folder = session_folder(choice);
    bool has_any = false;
    for (const ma::SessionInfo& info : value_or_fail(ma::session_files(folder))) {
        const ma::Result<ma::Session> start = start_of_session(info.path);
        std::error_code error;
        const std::uintmax_t size = std::filesystem::file_size(info.path, error);
        if (!start || error) continue;
        has_any = true;
        const auto time = static_cast<std::time_t>(info.modified);
        std::ostringstream line;
        line << std::put_time(std::localtime(&time), "%Y-%m-%d %H:%M") << std::setw(9) << size_in_words(size);
        line << "  " << to_text(info.path);
        if (const std::string title = title_of(*start); !title.empty()) line << "  " << fitted(title, 60);
        print_or_fail(line.str() + '\n');
    }
    if (!has_any) note("There is no session in " + to_text(folder));
}

struct TreeRow {
    std::size_t node;
    std::size_t depth;  // the forks above it
    bool forks_off;

    // Each undo is a level, so beyond a few the depth is given as a number.
    std::string indent() const {
        constexpr std::size_t deepest = 8;
        std::string text(2 * std::min(depth, deepest), ' ');
        const std::string number = std::to_string(depth);
        if (depth > deepest) text.replace(0, number.size(), number);
        if (forks_off) text[text.size() - 2] = '+';
        return text;
    }
};

inline void print_tree(const SessionChoice& choice) {
    const ma::Session session = value_or_fail(ma::Session::snapshot(existing_session_file(choice)));
    for (const std::string& warning : session.warnings()) warn(warning);
    const std::vector<ma::TreeNode> nodes = session.tree();

    std::vector<TreeRow> to_print;  // the next is the last
    const auto push = [&](const std::vector<std::size_t>& siblings, std::size_t depth) {
        const bool is_fork = siblings.size() > 1;
        if (is_fork) ++depth;
        for (auto node = siblings.rbegin(); node != siblings.rend(); ++node)
            to_print.push_back({*node, depth, is_fork});
    };
    std::vector<std::size_t> roots;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (!nodes[i].parent) roots.push_back(i);
    }
    push(roots, 0);
    while (!to_print.empty()) {
        const TreeRow row = to_print.back();
        to_print.pop_back();
        const ma::TreeNode& node = nodes[row.node];
        const char* ending = row.node + 1 == nodes.size() ? "  <- leaf\n" : "\n";
        print_or_fail(row.indent() + node.id + " " + node.type + ": " + node.data_preview + ending);
        push(node.children, row.depth);
    }
}

inline void print_usage(const SessionChoice& choice) {
    const ma::Session session = value_or_fail(ma::Session::snapshot(existing_session_file(choice)));
    print_or_fail(tokens_line(session.usage()) + "\n");
}
