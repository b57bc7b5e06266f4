// Reads a session, damaged or not: lines in, a tree out.
#pragma once

#include "session/store.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

struct LoadedSession {
    Tree tree;
    std::vector<std::string> warnings;
};

class SessionLoader {
public:
    // `name` is the store's, for messages.
    explicit SessionLoader(std::string name) : name_(std::move(name)) {}

    void take_line(std::string_view line);
    // Fails if the lines are no session.
    LoadedSession finish();

private:
    void warn(const char* what);

    std::string name_;
    LoadedSession loaded_;
    std::uint64_t line_number_ = 0;
    bool has_known_entry_ = false;
    bool has_other_text_ = false;
    std::optional<Tree::Position> before_damage_;                // the entry before the newest damaged line
    std::unordered_map<std::string, Tree::Position> stand_ins_;  // for the ids of lost entries
};

LoadedSession load_session(SessionStore& store, std::string name);

}  // namespace mini_agent::detail
