// Keeping the journal within its size.
#pragma once

#include <map>

#include "files/journal.hpp"

namespace mini_agent::detail {

// Goes through the records and listings from the newest on, and keeps what they name while there is room.
class Pruner {
public:
    // It leaves a quarter of the room free, so that it is seldom needed.
    explicit Pruner(const Journal& journal) : journal_(journal), room_(journal.options.max_size / 4 * 3) {
        for (const FolderEntry& version : read_folder(journal.versions(), SIZE_MAX))
            unwanted_[version.name] = size_on_disk(version.status.size);
    }

    // Returns the size of what is left.
    std::uint64_t prune(const CancelToken& cancel) {
        std::multimap<double, std::string> newest_first;
        for (const fs::path& folder : {journal_.records(), journal_.scans(), journal_.cache()}) {
            for (const FolderEntry& entry : read_folder(folder, SIZE_MAX))
                newest_first.emplace(-static_cast<double>(entry.status.modified),
                                     to_text(folder / to_path(entry.name)));
        }
        for (const auto& [time, path] : newest_first) {
            fail_if_cancelled(cancel);
            if (!keep(to_path(path))) remove_file(to_path(path));
        }
        for (const auto& [hash, size] : unwanted_) {
            fail_if_cancelled(cancel);
            remove_quietly(journal_.versions() / to_path(hash));
        }
        return used_;
    }

private:
    // False if the record or listing is to go.
    bool keep(const fs::path& path) {
        if (used_ >= room_) return false;
        const std::string text = File(path).read(SIZE_MAX);
        used_ += size_on_disk(text.size());
        bool has_all_versions = true;
        for (const std::string_view field : split(text, "\t\n")) {
            const std::optional<FileState> state = state_from_field(field);
            if (state && state->is_file() && !keep_version(state->content)) has_all_versions = false;
        }
        // An undo names a file whose version is gone. A scan would trust the cache, and make no new copy.
        return has_all_versions || path.parent_path() != journal_.cache();
    }

    bool keep_version(const std::string& hash) {
        const auto version = unwanted_.find(hash);
        if (version == unwanted_.end()) return true;
        if (used_ >= room_) return false;
        used_ += version->second;
        unwanted_.erase(version);
        return true;
    }

    const Journal& journal_;
    const std::uint64_t room_;
    std::uint64_t used_ = 0;
    // The sizes of the versions that nothing has named so far.
    std::map<std::string, std::uint64_t> unwanted_;
};

// Adds the journal's growth to the size on record, and prunes it if that is too large. Call it without the
// journal's lock. If another agent is using the journal just then, or this fails, the next call tries again.
inline void count_and_prune(Journal& journal, const CancelToken& cancel) {
    if (journal.growth == 0) return;
    (void)guarded([&] {
        const auto counter = LockedFile::wait_for(journal.folder / "size", FileLock::Kind::exclusive, cancel);
        const auto save = [&](std::uint64_t size) {
            const std::string line = concat(size, "\n");
            counter->file.write_at(0, line);
            counter->file.truncate(line.size());
        };
        const std::string digits = counter->file.read(32);
        std::uint64_t size = 0;
        std::from_chars(digits.data(), digits.data() + digits.size(), size);
        size += journal.growth;
        save(size);
        journal.growth = 0;
        if (size <= journal.options.max_size) return;

        const LockedFile alone(journal.folder / "lock", FileLock::Kind::exclusive);
        save(Pruner(journal).prune(cancel));
    });
}

}  // namespace mini_agent::detail
