// The journal's folder, and the versions of files that it keeps. docs/formats.md has the format.
//
// Records and listings name versions, and prune() removes the versions that nothing names. So whoever keeps a
// version holds the journal's lock from before that until it is named on the disk. That lock is shared, and
// only prune() needs it alone.
#pragma once

#include <set>

#include "files/blake2b.hpp"
#include "files/options.hpp"
#include "files/state.hpp"
#include "workspace/wait_for_lock.hpp"

namespace mini_agent::detail {

// The largest file that write, edit and undo keep a copy of. It is held in memory for that.
inline constexpr std::size_t max_version_size = std::size_t{256} << 20;

// A file that is held under a lock.
class LockedFile {
public:
    // Fails with ErrorKind::busy if the lock cannot be had at once.
    LockedFile(const fs::path& path, FileLock::Kind kind)
        : file(path, File::Mode::update_private), lock_(file, kind) {}

    static std::unique_ptr<LockedFile> wait_for(const fs::path& path, FileLock::Kind kind,
                                                const CancelToken& cancel) {
        std::unique_ptr<LockedFile> locked;
        wait_for_lock(to_text(path), cancel, [&] {
            const Result<> taken = guarded([&] { locked = std::make_unique<LockedFile>(path, kind); });
            if (!taken && taken.error().kind != ErrorKind::busy) throw Failure(taken.error());
            return locked != nullptr;
        });
        return locked;
    }

    File file;

private:
    FileLock lock_;
};

// Nothing if the file cannot be read.
inline std::optional<std::string> read_if_there(const fs::path& path) {
    Result<std::string> bytes = guarded([&] { return File(path).read(SIZE_MAX); });
    if (!bytes) return std::nullopt;
    return std::move(*bytes);
}

// What a file of this size takes on a usual disk.
inline std::uint64_t size_on_disk(std::uint64_t size) {
    constexpr std::uint64_t block = 4096;
    return (size / block + 1) * block;
}

// One user's access to the journal. It is not safe between threads, but any number of them may share a
// folder.
class Journal {
public:
    explicit Journal(const JournalOptions& given)
        : options(given),
          folder(given.folder.empty() ? own_state_folder("journal") : absolute_path(given.folder)) {}

    const JournalOptions options;
    const fs::path folder;

    fs::path versions() const { return folder / "versions"; }
    fs::path records() const { return folder / "records"; }
    // The listings from before the calls that are running.
    fs::path scans() const { return folder / "scans"; }
    // The newest listing of each working folder.
    fs::path cache() const { return folder / "cache"; }

    // Takes the shared lock. The user may have emptied the journal at any time, so this also makes its
    // folders.
    std::unique_ptr<LockedFile> lock(const CancelToken& cancel) const {
        const bool has_no_versions = make_private_directories(versions());
        for (const fs::path& part : {records(), scans(), cache()}) make_private_directories(part);
        if (has_no_versions) {
            for (const std::string& name : list_directory(cache(), SIZE_MAX))
                remove_quietly(cache() / to_path(name));
        }
        return LockedFile::wait_for(folder / "lock", FileLock::Kind::shared, cancel);
    }

    // Keeps a copy of the bytes, which have this hash. It is safe only after sync().
    void keep(const std::string& hash, std::string_view bytes) {
        File copy(versions() / hash, File::Mode::update_private);
        unsynced_.insert(hash);
        // A crash may have left a part of it. Another process may be writing it, but only these same bytes.
        const std::uint64_t old_size = copy.size();
        if (old_size == bytes.size() && copy.read(bytes.size()) == bytes) return;
        growth += size_on_disk(bytes.size());
        copy.write_at(0, bytes);
        if (old_size > bytes.size()) copy.truncate(bytes.size());
    }

    // Does the same, and gives the state of a file with these bytes.
    FileState keep(std::string_view bytes) {
        FileState state{FileState::Kind::file, Blake2b::hash(bytes)};
        keep(state.content, bytes);
        return state;
    }

    // Returns when all that was kept would outlive a power cut.
    void sync() {
        sync_files(versions(), {unsynced_.begin(), unsynced_.end()});
        unsynced_.clear();
    }

    // Nothing if the version has been dropped or damaged.
    std::optional<std::string> load(const std::string& hash) const {
        std::optional<std::string> bytes = read_if_there(versions() / hash);
        if (bytes && Blake2b::hash(*bytes) != hash) return std::nullopt;
        return bytes;
    }

    std::uint64_t growth = 0;  // the bytes that this object has added, and that are not yet counted

private:
    std::set<std::string> unsynced_;
};

}  // namespace mini_agent::detail
