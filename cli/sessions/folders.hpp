// Where sessions go if nobody has chosen a place.
#pragma once

#include <iomanip>

#include "../failure.hpp"
#include "../options/options.hpp"
#include "../text/escapes.hpp"

// It has a folder for each working directory.
inline std::filesystem::path root_of_sessions() {
    const std::filesystem::path state = state_directory();
    if (!state.is_absolute()) fail("There is no home folder to save sessions in; use --session-dir");
    return state / "mini-agent" / "sessions";
}

// The directory's own name is for people. A hash of its whole path tells it from others of that name.
inline std::filesystem::path own_session_folder(const std::filesystem::path& directory) {
    std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a, which unlike std::hash is the same in every build
    for (const char c : to_text(directory)) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
    const std::string own_name = printable(to_text(directory.filename()));
    std::ostringstream name;
    name << fitted(own_name.substr(0, 200), 40) << '-' << std::hex << std::setw(16) << std::setfill('0')
         << hash;
    return root_of_sessions() / to_path(name.str());
}

inline std::filesystem::path session_folder(const SessionChoice& choice) {
    if (!choice.folder.empty()) return to_path(choice.folder);
    std::error_code error;
    const std::filesystem::path here = std::filesystem::current_path(error);
    if (error) fail("Cannot find the working directory: " + error.message());
    return own_session_folder(here);
}
