// Choosing a session, and printing its tree.
#pragma once

#include "flags.hpp"

inline std::filesystem::path newest_session(const std::string& directory, const std::string& wanted = "") {
    const auto sessions = ma::list_sessions(directory);
    if (!sessions) quit(1, to_string(sessions.error()));
    if (sessions->empty()) quit(1, "There is no session" + wanted + " in " + directory);
    return sessions->front().path;
}

inline void print_tree(const std::string& directory) {
    const auto session = ma::Session::snapshot(newest_session(directory));
    if (!session) quit(1, to_string(session.error()));
    for (const std::string& warning : session->warnings()) note("Warning: " + warning);

    const std::vector<ma::TreeNode> nodes = session->tree();
    struct Row {
        std::size_t node, depth;
        bool forks_off;
    };
    std::vector<Row> to_print;
    const auto push = [&](const std::vector<std::size_t>& siblings, std::size_t depth) {
        const bool fork = siblings.size() > 1;
        for (auto it = siblings.rbegin(); it != siblings.rend(); ++it)
            to_print.push_back({*it, depth + (fork ? 1 : 0), fork});
    };
    std::vector<std::size_t> roots;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (!nodes[i].parent) roots.push_back(i);
    }
    for (push(roots, 0); !to_print.empty();) {
        const Row row = to_print.back();
        to_print.pop_back();
        const ma::TreeNode& node = nodes[row.node];
        std::string indent(2 * row.depth, ' ');
        if (row.forks_off) indent[indent.size() - 2] = '+';
        std::cout << printable(indent + node.id + " " + node.type + ": " + node.data_preview)
                  << (row.node + 1 == nodes.size() ? "  <- leaf\n" : "\n");
        push(node.children, row.depth);
    }
}

inline ma::Session open_session(const Flags& flags) {
    if (flags.session_dir.empty()) return {};
    if (!flags.branch.empty())
        newest_session(flags.session_dir, " with the entry " + flags.branch);  // make none
    auto session = flags.fresh ? ma::Session::create(flags.session_dir)
                               : ma::Session::continue_recent(flags.session_dir);
    if (!session) quit(1, to_string(session.error()));
    if (!flags.branch.empty()) {
        if (const auto moved = session->branch(flags.branch); !moved) quit(1, to_string(moved.error()));
    }
    return std::move(*session);
}
