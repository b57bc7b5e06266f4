// Saving a session again after its file was removed, replaced or shortened, as by git clean or git stash.
#pragma once

#include "core/failure.hpp"
#include "os/system.hpp"
#include "session/file_store.hpp"
#include "session/format.hpp"
#include "session/load.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

struct Rescued {
    std::unique_ptr<FileStore> store;
    fs::path path;
    std::optional<std::string> warning;
};

inline Tree entries_in(SessionStore& store) {
    Strings warnings;
    return load_session(store, "", warnings);
}

// The number of entries in the store. Fails unless they are the first of `tree`.
static std::size_t count_saved(SessionStore& store, const Tree& tree) {
    const Tree saved = entries_in(store);
    for (Tree::Position at = 1; at <= saved.size(); ++at) {
        if (at > tree.size() || saved.id(at) != tree.id(at)) fail(ErrorKind::file, "It has other entries");
    }
    return saved.size();
}

// Returns words on what could not be saved, or "".
static std::string save_from(std::size_t first, SessionStore& store, const Tree& tree) {
    std::size_t lost = 0;
    for (Tree::Position at = first + 1; at <= tree.size(); ++at) {
        const Tree::Entry entry = tree.at_or_lost(at);
        if (meta_type(*entry) == "lost") ++lost;
        value_or_fail(store.append({encode_entry(*entry)}));
    }
    value_or_fail(store.sync());
    return lost == 0 ? "" : concat(", apart from ", lost, " old entries that only the file had");
}

// Gives a file that holds all of `tree`. That is the one at `path` if it is missing or holds a start of the
// tree, and otherwise a new one beside it: nothing that someone else wrote is overwritten. A `forked`
// child fails instead while its parent has the file.
inline Rescued rescue_session(const fs::path& path, const Tree& tree, bool forked) {
    Rescued rescued{nullptr, path, std::nullopt};
    const Result<std::size_t> saved = guarded([&] {
        rescued.store = std::make_unique<FileStore>(path, FileStore::Use::write);
        return count_saved(*rescued.store, tree);
    });
    if (saved) {
        if (*saved == tree.size()) return rescued;
        rescued.warning =
            concat(to_text(path), " was removed or shortened while in use, and has been saved again",
                   save_from(*saved, *rescued.store, tree));
        return rescued;
    }
    if (forked && saved.error().kind == ErrorKind::busy) throw Failure(saved.error());
    rescued.path.replace_filename(to_path(concat(to_text(path.stem()), "_", random_id(), ".jsonl")));
    rescued.store = std::make_unique<FileStore>(rescued.path, FileStore::Use::write);
    try {
        rescued.warning =
            concat(to_text(path),
                   " was changed by someone else and is left alone; the whole session is now saved in ",
                   to_text(rescued.path), save_from(0, *rescued.store, tree));
    } catch (const Failure&) {
        remove_quietly(rescued.path);  // an empty file would pass for the newest session
        throw;
    }
    return rescued;
}

}  // namespace mini_agent::detail
