// Saving a session again after its file was removed, replaced or shortened, as by git clean or git stash.
#pragma once

#include "session/file_store.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

struct Rescued {
    std::unique_ptr<FileStore> store;
    fs::path path;
    std::optional<std::string> warning;
};

// Gives a file that holds all of `tree`. That is the one at `path` if it is missing or holds a start of the
// tree, and otherwise a new one beside it: nothing that someone else wrote is overwritten. A `forked`
// child fails instead while its parent has the file.
Rescued rescue_session(const fs::path& path, const Tree& tree, bool forked);

}  // namespace mini_agent::detail
