// Asking the journal what a file has held.
#pragma once

#include "files/options.hpp"
#include "workspace/workspace.hpp"

namespace mini_agent {

// Passes on, while `take` returns true, each version that a call, an undo or a redo of any session has
// replaced in this file, as far as the journal still has it. Where there was no file, the version is empty.
// `path` is as the workspace resolves it. It reads all of the journal's records, and is safe from any thread,
// also in a run.
Result<> read_earlier_versions(const std::string& path, const Workspace::Take& take,
                               const JournalOptions& options = {}, const CancelToken& cancel = {});

}  // namespace mini_agent
