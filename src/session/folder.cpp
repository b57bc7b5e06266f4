// The sessions in a folder.
#include <map>

#include "os/clock.hpp"
#include "session/state.hpp"

namespace mini_agent {
namespace detail {

// 0 if it has none, or is no session.
static double time_of_last_entry(const fs::path& path) {
    const Result<Session> session = Session::snapshot(path);
    if (!session) return 0;
    const Log& log = log_of(*session);
    const Position leaf = log.tree()->leaf();
    return leaf == 0 ? 0 : log.entry(leaf)->timestamp;
}

// A file with a date in the future would stay the newest, so its last entry tells. That may be a day ahead.
static std::optional<double> time_of_last_use(const fs::path& path) {
    constexpr double seconds_in_a_day = 86400;
    const std::optional<double> modified = modified_time(path);
    const double now = seconds_since_epoch();
    if (!modified || *modified <= now) return modified;
    const double last_entry = time_of_last_entry(path);
    return last_entry > now + seconds_in_a_day ? 0 : last_entry;
}

// The *.jsonl files, newest first, without their entry counts.
static std::vector<SessionInfo> find_files(const fs::path& directory) {
    const fs::path folder = directory.empty() ? "." : directory;
    if (is_missing(folder)) return {};
    std::multimap<double, std::string> names_by_time;
    for (const std::string& name : list_directory(folder, SIZE_MAX)) {
        const fs::path path = directory / to_path(name);
        // Editors and file managers leave hidden twins of a file.
        if (name.front() == '.' || path.extension() != ".jsonl") continue;
        if (const std::optional<double> time = time_of_last_use(path)) names_by_time.emplace(*time, name);
    }
    std::vector<SessionInfo> files;
    for (auto file = names_by_time.rbegin(); file != names_by_time.rend(); ++file)
        files.push_back({directory / to_path(file->second), file->first});
    return files;
}

}  // namespace detail

Result<Session> Session::create(const Path& directory) {
    const Result<std::string> id = detail::guarded(detail::random_id);
    if (!id) return id.error();
    return open(directory / (detail::format_utc_time("%Y-%m-%dT%H-%M-%S_") + *id + ".jsonl"));
}

Result<Session> Session::continue_recent(const Path& directory) {
    const auto files = session_files(directory);
    if (!files) return files.error();
    return files->empty() ? create(directory) : open(files->front().path);
}

Result<std::vector<SessionInfo>> session_files(const Path& directory) {
    return detail::guarded([&] { return detail::find_files(directory); });
}

Result<std::vector<SessionInfo>> list_sessions(const Path& directory) {
    return detail::guarded([&] {
        std::vector<SessionInfo> sessions;
        for (SessionInfo& info : detail::find_files(directory)) {
            const Result<Session> session = Session::snapshot(info.path);
            if (!session) continue;
            info.entry_count = detail::log_of(*session).tree()->size();
            sessions.push_back(std::move(info));
        }
        return sessions;
    });
}

}  // namespace mini_agent
