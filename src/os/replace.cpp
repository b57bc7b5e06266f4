// The parts of replace.hpp that are the same on every system.
#include "os/replace.hpp"

#include "core/failure.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

void fail_as_changed(const Location& where) {
    fail(ErrorKind::busy, "Nothing was written, as another program has just changed ", to_text(where.path));
}

void require_unchanged(const Location& where, const ReplaceOptions& options) {
    if (!options.expected) return;
    const Found& then = *options.expected;
    const Found now = entry_status(where);
    if (!now) return;  // so nothing can be lost
    const bool is_same =
        then && then->id == now->id && then->size == now->size && then->modified == now->modified;
    if (!is_same) fail_as_changed(where);
}

static void copy_content(File& from, File& to) {
    from.position = 0;
    for (std::string piece = from.read(chunk_size); !piece.empty(); piece = from.read(chunk_size))
        to.write_at(from.position - piece.size(), piece);
    to.truncate(from.position);
    to.sync();
}

static fs::path make_spare_copy(const Location& where) {
    const std::string name = concat(random_id(), "-", last_bytes(to_text(where.name.filename()), 200));
    fs::path path = own_state_folder("overwritten") / to_path(name);
    File old(where);
    File spare(path, File::Mode::create_private);
    try {
        copy_content(old, spare);
    } catch (const Failure& failure) {
        remove_quietly(path);
        fail(ErrorKind::file, "Cannot write ", to_text(where.path), ", as no spare copy can be kept. ",
             failure.what());
    }
    sync_directory(path.parent_path());
    return path;
}

void overwrite(const Location& where, std::string_view content) {
    File file(where, File::Mode::write);
    const fs::path spare = make_spare_copy(where);
    const auto shared = static_cast<std::size_t>(std::min<std::uint64_t>(file.size(), content.size()));
    const Result<> written = guarded([&] {
        // What needs new space goes first, and then the cut, which Windows refuses for a mapped file. So the
        // likely failures come before any old byte has changed.
        file.write_at(shared, content.substr(shared));
        file.truncate(content.size());
        file.write_at(0, content.substr(0, shared));
        file.sync();
    });
    const auto put_back = [&] {
        File old(spare);
        copy_content(old, file);
    };
    if (!written && !guarded(put_back))
        fail(ErrorKind::file, written.error().message, ". Its old content is in ", to_text(spare));
    remove_quietly(spare);
    value_or_fail(written);
}

}  // namespace mini_agent::detail
