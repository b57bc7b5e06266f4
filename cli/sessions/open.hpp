// Finding the session that the flags mean.
#pragma once

#include "folders.hpp"
#include "peek.hpp"

// The file of --session, or else the newest in the folder. It must exist: a typing error is no new session.
inline std::filesystem::path existing_session_file(const SessionChoice& choice) {
    if (!choice.file.empty()) {
        std::error_code error;
        const bool is_missing = !std::filesystem::exists(to_path(choice.file), error) && !error;
        if (is_missing) fail("There is no session " + choice.file);
        return to_path(choice.file);
    }
    const std::filesystem::path folder = session_folder(choice);
    for (const ma::SessionInfo& info : value_or_fail(ma::session_files(folder))) {
        if (start_of_session(info.path)) return info.path;
    }
    const std::string wanted = choice.branch.empty() ? "" : " with the entry " + choice.branch;
    fail("There is no session" + wanted + " in " + to_text(folder));
}

inline ma::Session open_existing_session(const SessionChoice& choice) {
    ma::Session session = value_or_fail(ma::Session::open(existing_session_file(choice)));
    if (!choice.branch.empty()) fail_unless(session.branch(choice.branch));
    return session;
}

// Nothing if the run is to have a new one.
inline std::optional<ma::Session> open_session_to_continue(const Options& options) {
    const SessionChoice& choice = options.session;
    const bool must_exist = options.action != Action::chat || !choice.file.empty() || !choice.branch.empty();
    if (must_exist) return open_existing_session(choice);
    if (!choice.continues || choice.is_new) return std::nullopt;
    const std::vector<ma::SessionInfo> files = value_or_fail(ma::session_files(session_folder(choice)));
    if (files.empty()) return std::nullopt;
    return value_or_fail(ma::Session::open(files.front().path));
}
