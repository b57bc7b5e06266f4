// The files of an editor's sessions. They lie where the command line's do, and a file's stem is the session's
// id.
#pragma once

#include <ctime>

#include "../sessions/folders.hpp"
#include "../sessions/history.hpp"
#include "../sessions/peek.hpp"
#include "rpc.hpp"

namespace acp {

// The editor's name for the project, which may lead through a link.
inline constexpr const char* cwd_property = "mini-agent.cwd";

inline std::string utc_time(std::time_t time, const char* format) {
    static std::mutex mutex;  // for the result of gmtime()
    const std::lock_guard<std::mutex> lock(mutex);
    const std::tm* parts = std::gmtime(&time);
    std::ostringstream text;
    if (parts) text << std::put_time(parts, format);
    return text.str();
}

// In the form of the names that Session::create() gives.
inline std::string new_session_id() {
    return utc_time(std::time(nullptr), "%Y-%m-%dT%H-%M-%S_") + random_hex(12);
}

// As the command line sees it when it is started there.
inline std::filesystem::path real_folder(const std::filesystem::path& cwd) {
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(cwd, error);
    return error ? (cwd / "").parent_path() : real;
}

inline std::filesystem::path file_for_new_session(const SessionChoice& choice,
                                                  const std::filesystem::path& cwd, const std::string& id) {
    const bool has_own_folder = choice.folder.empty();
    return (has_own_folder ? own_session_folder(real_folder(cwd)) : to_path(choice.folder)) / (id + ".jsonl");
}

// Those in which sessions of `cwd` may lie, or for "" any sessions.
inline std::vector<std::filesystem::path> folders_to_search(const SessionChoice& choice,
                                                            const std::filesystem::path& cwd) {
    if (!choice.folder.empty()) return {to_path(choice.folder)};
    // 0.3.0 has saved the sessions of all projects in the second.
    if (!cwd.empty()) return {own_session_folder(real_folder(cwd)), root_of_sessions() / "acp"};
    std::vector<std::filesystem::path> folders;
    std::error_code is_missing;
    for (const auto& entry : std::filesystem::directory_iterator(root_of_sessions(), is_missing)) {
        if (entry.is_directory(is_missing)) folders.push_back(entry.path());
    }
    return folders;
}

// The project may have moved since, so it looks in all folders. Empty if there is none.
inline std::filesystem::path find_session_file(const SessionChoice& choice, const std::string& id) {
    // The id comes from outside, and must not lead to another folder.
    const bool is_plain_name = id.find_first_of(std::string("/\\:\0", 4)) == std::string::npos;
    for (const std::filesystem::path& folder : folders_to_search(choice, {})) {
        std::filesystem::path file = folder / to_path(id + ".jsonl");
        std::error_code error;
        if (is_plain_name && std::filesystem::exists(file, error)) return file;
    }
    return {};
}

// Null if the file is no session, or has no prompt.
inline Json describe_session(const ma::SessionInfo& info) {
    const ma::Result<ma::Session> start = start_of_session(info.path);
    if (!start || !has_prompt(*start)) return nullptr;
    const Json editors_name = start->property(cwd_property);
    const std::string cwd = editors_name.is_string() ? as_text(editors_name) : start->folder();
    if (cwd.empty()) return nullptr;
    const std::string time = utc_time(static_cast<std::time_t>(info.modified), "%Y-%m-%dT%H:%M:%SZ");
    Json session = {{"sessionId", to_text(info.path.stem())}, {"cwd", cwd}, {"updatedAt", time}};
    if (const std::string title = title_of(*start); !title.empty()) session["title"] = printable(title);
    return session;
}

// Those of `cwd`, or for "" all, with the newest first.
inline Json list_sessions(const SessionChoice& choice, const std::filesystem::path& cwd) {
    std::multimap<double, Json, std::greater<>> by_time;
    const std::filesystem::path wanted = real_folder(cwd);
    for (const std::filesystem::path& folder : folders_to_search(choice, cwd)) {
        for (const ma::SessionInfo& info : value_or_fail(ma::session_files(folder))) {
            Json session = describe_session(info);
            if (session.is_null()) continue;
            if (!cwd.empty() && real_folder(to_path(string_field(session, "cwd"))) != wanted) continue;
            by_time.emplace(info.modified, std::move(session));
        }
    }
    Json sessions = Json::array();
    for (auto& [time, session] : by_time) sessions.push_back(std::move(session));
    return sessions;
}

}  // namespace acp
