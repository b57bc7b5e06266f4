// How files and folders are named in a session and in the journal.
#pragma once

#include "os/file.hpp"

namespace mini_agent::detail {

inline std::string with_slashes(std::string path) {
    std::replace(path.begin(), path.end(), static_cast<char>(fs::path::preferred_separator), '/');
    return path;
}

// A path inside the folder is made relative to that, so that it holds if the folder is moved. Any other stays
// absolute. Both have "/" between their parts.
inline std::string name_in_folder(const std::string& path, const std::string& folder) {
    std::string name = with_slashes(path);
    std::string start = with_slashes(folder);
    if (!ends_with(start, "/")) start += '/';
    const bool is_inside = name.size() > start.size() && starts_with(name, start);
    return is_inside ? name.substr(start.size()) : name;
}

inline bool is_absolute_name(const std::string& name) { return to_path(name).has_root_directory(); }

// "" for a name at the top of the folder or of a drive.
inline std::string parent_name(const std::string& name) {
    const std::size_t slash = name.rfind('/');
    if (slash == npos) return "";
    std::string parent = name.substr(0, slash);
    return to_path(parent).has_relative_path() ? parent : "";
}

inline std::string child_name(const std::string& parent, const std::string& name) {
    return parent.empty() ? name : concat(parent, "/", name);
}

// Whether it is a skill or a rule file, by the conventions that coding agents share.
inline bool is_instructions_file(const std::string& path) {
    const std::string name = with_slashes(path);
    return is_one_of(name.substr(name.rfind('/') + 1), {"SKILL.md", "AGENTS.md", "CLAUDE.md"});
}

inline std::string id_text(const FileId& id) { return concat(id.first, "-", id.second); }

// It stays the same when the folder is renamed. "" if this machine has no such folder.
inline std::string folder_id(const std::string& folder) {
    const std::optional<FileId> id = file_id(to_path(folder));
    return id ? id_text(*id) : "";
}

}  // namespace mini_agent::detail
