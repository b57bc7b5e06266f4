// Saving a session again after its file was removed, replaced or shortened, as by git clean or git stash.
#pragma once

#include "os/system.hpp"
#include "session/file_store.hpp"
#include "session/load.hpp"

namespace mini_agent::detail {

struct Rescued {
    std::unique_ptr<FileStore> store;
    fs::path path;
    std::optional<std::string> warning;
};

// The number of entries in the store. Fails unless they are the first of `tree`.
static std::size_t count_saved(SessionStore& store, const Tree& tree) {
    const Tree saved = SessionLoader::load(store, "").tree;
    for (Position at = 1; at <= saved.size(); ++at) {
        if (at > tree.size() || saved.id(at) != tree.id(at)) fail(ErrorKind::file, "It has other entries");
    }
    return saved.size();
}

// Appends the entries that follow the first `saved`. Returns words on what could not be saved, or "".
static std::string save_the_rest(const Tree& tree, std::size_t saved, SessionStore& store) {
    std::size_t lost = 0;
    for (Position at = saved + 1; at <= tree.size(); ++at) {
        const SharedEntry entry = tree.handle(at).get_or_lost();
        if (is_a<LostEntry>(*entry)) ++lost;
        value_or_fail(store.append({encode_entry(*entry)}));
    }
    value_or_fail(store.sync());
    return lost == 0 ? "" : concat(", apart from ", lost, " old entries that only the file had");
}

static Rescued save_beside(const fs::path& path, const Tree& tree) {
    const fs::path beside =
        path.parent_path() / to_path(concat(to_text(path.stem()), "_", random_id(), ".jsonl"));
    auto store = std::make_unique<FileStore>(beside, FileStore::Use::write);
    const Result<std::string> losses = guarded([&] { return save_the_rest(tree, 0, *store); });
    if (!losses) {
        remove_quietly(beside);  // an empty file would pass for the newest session
        throw Failure(losses.error());
    }
    return {std::move(store), beside,
            concat(to_text(path),
                   " was changed by someone else and is left alone; the whole session is now saved in ",
                   to_text(beside), *losses)};
}

// Gives a file that holds all of `tree`. That is the one at `path` if it is missing or holds a start of the
// tree, and otherwise a new one beside it: nothing that someone else wrote is overwritten. A process that was
// forked fails instead, while its parent has the file.
inline Rescued rescue_session(const fs::path& path, const Tree& tree, bool is_forked) {
    std::unique_ptr<FileStore> store;
    const Result<std::size_t> saved = guarded([&] {
        store = std::make_unique<FileStore>(path, FileStore::Use::write);
        return count_saved(*store, tree);
    });
    if (!saved) {
        if (is_forked && saved.error().kind == ErrorKind::busy) throw Failure(saved.error());
        store.reset();
        return save_beside(path, tree);
    }
    if (*saved == tree.size()) return {std::move(store), path, std::nullopt};
    const std::string losses = save_the_rest(tree, *saved, *store);
    return {
        std::move(store), path,
        concat(to_text(path), " was removed or shortened while in use, and has been saved again", losses)};
}

}  // namespace mini_agent::detail
