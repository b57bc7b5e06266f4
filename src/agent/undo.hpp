// What Agent::undo() and Agent::redo() take and give.
#pragma once

#include <map>

#include "core/message.hpp"

namespace mini_agent {

struct UndoOptions {
    // Gives the plan, and changes neither files nor conversation.
    bool dry_run = false;
    // Goes ahead although someone else has changed some of the files. Their versions are kept in the journal.
    bool force = false;
};

// What an undo or a redo has done, or would do. Paths in the working folder are relative to it, and have "/"
// between their parts. A folder is named only if nothing in it is.
struct Undone {
    Message prompt{};
    std::vector<std::string> restored{};
    // These are left as they are: the journal has no copy, or git ignores them and someone else has changed
    // them, or they are in `spared`.
    std::vector<std::string> kept{};
    // Commands and your own tools. What they have done outside the working folder's files stays.
    std::vector<ToolUseBlock> lasting_calls{};
    std::vector<std::string> removed{};
    // Only after a dry run: someone else has changed these, so the undo would be refused unless it is forced.
    std::vector<std::string> conflicts{};
    // For each file that was replaced or removed, the file in the journal that holds what it had.
    std::map<std::string, std::string> copies{};
    // Sentences for the user on what the journal has not covered.
    std::vector<std::string> warnings{};
    // Those of `kept` that the prompt has removed or replaced, and that do not come back.
    std::vector<std::string> gone{};
    // Those of `kept` that are new, but may be the last copy of something older. Force leaves them too.
    std::vector<std::string> spared{};
};

}  // namespace mini_agent
