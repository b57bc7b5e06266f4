// Where a session's file is. A command may rename the folder that it lies in.
#pragma once

#include "session/file_store.hpp"

namespace mini_agent::detail {

class FilePlace {
public:
    FilePlace() = default;
    explicit FilePlace(const fs::path& path) : given_(path), absolute_(absolute_path(path)) {}

    // The path as the host has given it, until the file moves.
    const fs::path& given() const { return given_; }
    // This one is used, as the host may change its working directory.
    const fs::path& absolute() const { return absolute_; }

    void move_to(const fs::path& path) {
        given_ = path;
        absolute_ = path;
    }

    // If the file is inside the working folder, it belongs there, wherever that folder is moved to.
    void tie_to(const fs::path& working_folder) {
        const std::optional<fs::path> parent = real_path(absolute_.parent_path());
        if (!parent) return;
        const fs::path inside = parent->lexically_relative(working_folder);
        if (inside.empty() || *inside.begin() == "..") return;
        folder_ = {working_folder, inside, open_folder(working_folder)};
    }

    // Looks for a file that is no longer where it was, and returns true if it finds it intact. To save it
    // again under its old name would make the old working folder anew. `saved_folder` is where the session
    // says that the tools have worked.
    bool follow(const FileStore& file, const std::string& saved_folder) {
        if (follow_tied_folder() && file.is_intact(absolute_)) return true;
        const bool folder_has_moved = !saved_folder.empty() && is_missing(to_path(saved_folder));
        if (!folder_has_moved || !file.is_intact(file.place())) return false;
        move_to(file.place());
        return true;
    }

private:
    // False unless that folder has been renamed.
    bool follow_tied_folder() {
        if (!folder_.handle || !is_missing(folder_.name)) return false;
        const fs::path new_name = path_of(folder_.handle);
        if (!file_id(new_name)) return false;
        folder_.name = new_name;
        move_to((new_name / folder_.way_to_file / absolute_.filename()).lexically_normal());
        return true;
    }

    struct TiedFolder {
        fs::path name;
        fs::path way_to_file;
        Handle handle;  // an open folder can be found again after it is renamed
    };

    fs::path given_;
    fs::path absolute_;
    TiedFolder folder_;
};

}  // namespace mini_agent::detail
