// What the log says about the first call that has no result.
#pragma once

#include "session/tree.hpp"

namespace mini_agent::detail {

struct Wait {
    std::optional<WaitingCall> waiting;
    Json decision;       // null unless one holds
    bool stops = false;  // an earlier call of the reply has asked to end the run
    // Whether no other branch has been written since. If one has, its calls may have run.
    bool is_newest = false;
    std::string change{};  // a hash of the change that approval is asked for
};

inline Wait wait_in(const Tree& tree) {
    Wait wait{{}, {}, false, tree.leaf() == tree.size()};
    Json decision;
    for (Tree::Position at = tree.leaf(); at != 0; at = tree.parent(at)) {
        const Tree::Entry held = tree.at_or_lost(at);
        const SessionEntry& entry = *held;
        const std::string_view type = meta_type(entry);
        if (holds_message(entry) || is_one_of(type, {"call_begins", "rewind", "lost"})) break;
        if (type == "decision" && wait.is_newest && decision.is_null()) decision = entry.data;
        const Block call = block_from_json(type == "waiting" ? member(entry.data, "call") : Json());
        if (call.get_if<ToolUseBlock>()) {
            wait.waiting = {entry.id,
                            *call.get_if<ToolUseBlock>(),
                            member(entry.data, "needs_result") == true,
                            !decision.is_null(),
                            std::string(string_at(entry.data, "folder")),
                            member(entry.data, "details")};
            wait.change = string_at(entry.data, "change");
            wait.decision = std::move(decision);
            wait.stops = member(entry.data, "stop") == true;
            break;
        }
        wait.is_newest = wait.is_newest && tree.parent(at) == at - 1;
    }
    return wait;
}

}  // namespace mini_agent::detail
