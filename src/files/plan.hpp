// The plan of an undo: each path goes back to its state before the prompt's first change of it. Making the
// plan changes nothing. Each path that differs from that state ends up in one of three lists:
//
//   a step      it goes back
//   kept        it is left: the journal has no copy, or git ignores it and someone else has changed it, or
//               to remove it might take the last copy of something out of the project
//   a conflict  someone else has changed it, which holds up the whole undo unless that is forced
#pragma once

#include <map>
#include <set>

#include "files/place.hpp"

namespace mini_agent::detail {

struct Step {
    FileState now;
    FileState wanted;
    Reach reach = Reach::disk;
    // What a redo brings back. That is `now`, unless an interrupted attempt has been at the path.
    FileState replaced{};
};

struct Plan {
    const UndoPlace* place = nullptr;
    std::map<std::string, Step> steps{};  // by name, so a folder comes before what is in it
    std::set<std::string> kept{};
    std::set<std::string> conflicts{};
    // These are also in `kept`.
    std::set<std::string> gone{};    // the prompt has removed them, and they do not come back
    std::set<std::string> spared{};  // they are new, but may be the last copy of something older
};

}  // namespace mini_agent::detail
