#include "session/session.hpp"

#include "core/access.hpp"
#include "core/failure.hpp"
#include "os/clock.hpp"
#include "os/system.hpp"
#include "session/file_store.hpp"
#include "session/format.hpp"
#include "session/history.hpp"

namespace mini_agent {

struct Session::State {
    detail::History history;
};

namespace detail {

History& history_of(const Session& session) { return Access::state(session).history; }

static Session load_file(const fs::path& path, FileStore::Use use) {
    Session session;
    history_of(session).open(path, use);
    return session;
}

// The *.jsonl files, newest first, without their entry counts.
static std::vector<SessionInfo> session_files(const fs::path& directory) {
    std::vector<SessionInfo> files;
    const fs::path folder = directory.empty() ? "." : directory;
    if (is_missing(folder)) return files;
    for (const std::string& name : list_directory(folder, SIZE_MAX)) {
        const fs::path path = directory / to_path(name);
        // Editors and file managers leave hidden twins of a file.
        if (name.front() == '.' || path.extension() != ".jsonl") continue;
        if (const std::optional<double> time = modified_time(path)) files.push_back({path, *time});
    }
    std::sort(files.begin(), files.end(), [](const SessionInfo& a, const SessionInfo& b) {
        return std::tie(a.modified, a.path) > std::tie(b.modified, b.path);
    });
    return files;
}

}  // namespace detail

Session::Session() : state_(std::make_unique<State>()) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Result<Session> Session::open(const Path& path) {
    return detail::guarded([&] { return detail::load_file(path, detail::FileStore::Use::write); });
}

Result<Session> Session::open(std::unique_ptr<SessionStore> store) {
    if (!store) return Error{ErrorKind::invalid_argument, "The store is null"};
    return detail::guarded([&] {
        Session session;
        session.state_->history.open(std::move(store));
        return session;
    });
}

Result<Session> Session::snapshot(const Path& path) {
    return detail::guarded([&] { return detail::load_file(path, detail::FileStore::Use::read); });
}

Result<Session> Session::create(const Path& directory) {
    const Result<std::string> id = detail::guarded(detail::random_id);
    if (!id) return id.error();
    return open(directory / (detail::format_utc_time("%Y-%m-%dT%H-%M-%S_") + *id + ".jsonl"));
}

Result<Session> Session::continue_recent(const Path& directory) {
    const auto files = detail::guarded([&] { return detail::session_files(directory); });
    if (!files) return files.error();
    return files->empty() ? create(directory) : open(files->front().path);
}

Result<std::vector<SessionInfo>> list_sessions(const Path& directory) {
    return detail::guarded([&] {
        std::vector<SessionInfo> sessions;
        for (SessionInfo& info : detail::session_files(directory)) {
            Result<Session> session = Session::snapshot(info.path);
            if (!session) continue;
            info.entry_count = detail::history_of(*session).read(
                [](const detail::Tree& tree) { return tree.entries().size(); });
            sessions.push_back(std::move(info));
        }
        return sessions;
    });
}

Result<std::string> Session::append(Message message) {
    return detail::guarded([&] { return state_->history.append(std::move(message)); });
}

Result<std::string> Session::append_custom(Json data) {
    return detail::guarded([&] { return state_->history.append_custom(std::move(data)); });
}

Result<> Session::replace_messages(std::vector<Message> messages) {
    return detail::guarded([&] { state_->history.replace_messages(std::move(messages)); });
}

Result<> Session::branch(const std::string& id) {
    return detail::guarded([&] { state_->history.branch(id); });
}

std::vector<Message> Session::messages() const {
    return state_->history.read([](const detail::Tree& tree) { return tree.context(); });
}

std::string Session::leaf() const {
    return state_->history.read(
        [](const detail::Tree& tree) { return tree.leaf() == 0 ? "" : tree.entries()[tree.leaf() - 1].id; });
}

std::vector<SessionEntry> Session::entries() const {
    return state_->history.read([](const detail::Tree& tree) {
        return std::vector<SessionEntry>(tree.entries().begin(), tree.entries().end());
    });
}

std::vector<TreeNode> Session::tree() const {
    return state_->history.read([](const detail::Tree& tree) {
        std::vector<TreeNode> nodes;
        for (const SessionEntry& entry : tree.entries()) {
            nodes.push_back({entry.id, entry.type, detail::preview(entry)});
            const detail::Tree::Position parent = tree.parent(nodes.size());
            if (parent == 0) continue;
            nodes.back().parent = parent - 1;
            nodes[parent - 1].children.push_back(nodes.size() - 1);
        }
        return nodes;
    });
}

std::filesystem::path Session::path() const { return state_->history.path(); }

std::vector<std::string> Session::warnings() const { return state_->history.warnings(); }

}  // namespace mini_agent
