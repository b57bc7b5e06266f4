// The files that hold a command's output where it is too long for the result.
#pragma once

#include <map>
#include <mutex>

#include "core/text.hpp"
#include "os/entry.hpp"
#include "os/environment.hpp"

namespace mini_agent::detail {

// The most that one file holds.
inline constexpr std::uint64_t max_spill = std::uint64_t{64} << 20;

// Private temporary files. The newest 16 are kept until this object goes. Safe from any thread.
class SpillFiles {
public:
    ~SpillFiles() {
        if (owner_.is_other_process()) return;
        for (const fs::path& path : paths_) remove_quietly(path);
    }

    File create() {
        const fs::path path = temporary_directory() / (concat("mini_agent-", random_id(), ".log"));
        File file(path, File::Mode::create_private);
        const std::lock_guard lock(mutex_);
        if (owner_.take_over()) paths_.clear();
        paths_.push_back(path);
        if (paths_.size() > 16) {
            remove_quietly(paths_.front());
            paths_.erase(paths_.begin());
        }
        return file;
    }

private:
    std::mutex mutex_;
    Owner owner_;
    std::vector<fs::path> paths_;
};

// Makes a private file in the user's state folder, which all saved sessions share. The oldest files there
// make room for it.
inline File create_lasting_spill_file() {
    constexpr std::size_t max_files = 200;
    constexpr std::uint64_t max_bytes = std::uint64_t{512} << 20;
    const fs::path folder = own_state_folder("output");
    std::multimap<std::int64_t, FolderEntry> by_time;
    for (const FolderEntry& entry : read_folder(folder, SIZE_MAX))
        by_time.emplace(entry.status.modified, entry);

    std::size_t files = 1;
    std::uint64_t bytes = max_spill;
    for (auto newest = by_time.rbegin(); newest != by_time.rend(); ++newest) {
        ++files;
        bytes += newest->second.status.size;
        if (files > max_files || bytes > max_bytes) remove_quietly(folder / to_path(newest->second.name));
    }
    return File(folder / (random_id() + ".log"), File::Mode::create_private);
}

}  // namespace mini_agent::detail
