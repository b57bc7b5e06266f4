// The entries of a folder as they are: nothing here follows a symbolic link at the end of a path.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/file.hpp"

namespace mini_agent::detail {

struct EntryStatus {
    // `other` is a FIFO, a socket or a device, and on Windows also a link or a junction.
    enum class Kind { file, folder, link, other };

    Kind kind = Kind::other;
    unsigned mode = 0;  // the permission bits; on Windows they only say whether a file is read-only
    std::uint64_t size = 0;
    FileId id{};
    bool has_hard_links = false;  // the file has further names
    // In nanoseconds since the epoch. A program can set the first. The second is when the content or the
    // status was last changed, and only the system sets it.
    std::int64_t modified = 0;
    std::int64_t changed = 0;
};

// Nothing if there is no such entry. Fails if that cannot be found out.
std::optional<EntryStatus> entry_status(const Location& where);

// When the file was made, in nanoseconds since the epoch. A move within one file system keeps that. Nothing
// if the system does not tell.
std::optional<std::int64_t> birth_time(const fs::path& path);

struct FolderEntry {
    std::string name;
    EntryStatus status;
};

// The first `limit` entries, in any order.
std::vector<FolderEntry> read_folder(const fs::path& path, std::size_t limit);

std::string read_link(const fs::path& path);
void make_link(const fs::path& path, const std::string& target);
void set_mode(const fs::path& path, unsigned mode);
// Fails unless the folder is empty.
void remove_folder(const fs::path& path);
// It replaces a file at `to`.
void rename_file(const fs::path& from, const fs::path& to);

// Makes the folder and those above it that are missing, so that only this user can enter them. True if the
// folder is new.
bool make_private_directories(const fs::path& path);

// Makes or finds the folder of this name in which the library keeps what outlives a process. That is in
// "mini-agent" in the user's state folder. For a user who has none that can be written, as in many services
// and containers, it is in the temporary folder.
fs::path own_state_folder(const std::string& name);

// Returns when these files of one folder are on the disk, with their names.
void sync_files(const fs::path& folder, const Strings& names);

}  // namespace mini_agent::detail
