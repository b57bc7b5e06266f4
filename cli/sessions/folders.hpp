// Where sessions go if nobody has chosen a place.
#pragma once

#include <iomanip>

#include "../terminal/screen.hpp"

inline std::filesystem::path own_sessions() {
    const std::filesystem::path state = state_directory();
    if (!state.is_absolute()) quit(1, "There is no home folder to save sessions in; use --session-dir");
    return state / "mini-agent" / "sessions";
}

// The folder's own name is for people. A hash of its whole path tells it from others of that name.
inline std::string own_session_dir(const std::filesystem::path& folder) {
    std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a, which unlike std::hash is the same in every build
    for (const char c : to_text(folder)) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
    std::ostringstream name;
    name << fitted(printable(to_text(folder.filename())).substr(0, 200), 40) << '-' << std::hex
         << std::setw(16) << std::setfill('0') << hash;
    return to_text(own_sessions() / to_path(name.str()));
}
