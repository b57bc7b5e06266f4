// Makes any history one that the API takes.
#pragma once

#include "core/message.hpp"

namespace mini_agent::detail {

// One block of a request. Neighbours of one role form a turn.
struct Part {
    Role role;
    const Block* block;  // in the history; null if the repair supplies it
    std::string id;      // the call's id as it is sent, for a call or a result
};

// What follows results gets a message of its own, as llama.cpp would move it in front of them.
inline bool share_a_message(const Part& first, const Part& next) {
    return first.role == next.role && (first.role == Role::assistant || first.id.empty() == next.id.empty());
}

// The result begins and ends with a user turn, unless the last reply is paused. Each call has a legal, unique
// id and one result at the start of the next turn. Adding messages to a history that ends with a user turn
// leaves its parts as they are, which the prompt cache and thinking signatures depend on.
// Thinking without a signature is kept only if `model` wrote it, so "" drops all of that.
std::vector<Part> repair_history(const std::vector<Message>& messages, std::string_view model);

// The part as it is sent, with what the API refuses inside a block mended.
Json part_to_json(const Part& part);

}  // namespace mini_agent::detail
