// Replacing a file without ever losing it.
#pragma once

#include "os/entry.hpp"

namespace mini_agent::detail {

// What a writer has found at a path. Nothing stands for no file.
using Found = std::optional<EntryStatus>;

struct ReplaceOptions {
    // If set, and the file has been made or changed since it was found so, replace_file() fails with
    // ErrorKind::busy.
    const Found* expected = nullptr;
    // If set, the file gets this mode, and is replaced even if it is read-only.
    std::optional<unsigned> mode{};
    // If false, the other names of a file with hard links keep the old content.
    bool writes_through_hard_links = true;
};

// Replaces the file whole or not at all, and keeps its mode, owner and links. It makes missing folders.
void replace_file(const Location& where, std::string_view content, const ReplaceOptions& options = {});

// Takes the lock that keeps other threads and processes of this library from changing the file. Nothing if
// one of them has it. The handle is empty if there is nothing to lock, as for a missing file.
std::optional<Handle> try_lock_for_change(const Location& where);

// The next two are parts of replace_file().

// Fails if the file is no longer as ReplaceOptions::expected says.
void require_unchanged(const Location& where, const ReplaceOptions& options);
[[noreturn]] void fail_as_changed(const Location& where);

// The last resort, for a file that no other can stand in for. A crash in the middle would leave neither the
// old content nor the new, so a spare copy of the old is kept in the state folder meanwhile.
void overwrite(const Location& where, std::string_view content);

}  // namespace mini_agent::detail
