#include "session/session.hpp"

#include <map>

#include "os/clock.hpp"
#include "session/log.hpp"

namespace mini_agent {

struct Session::State : detail::Log {};

namespace detail {

Log& log_of(const Session& session) { return Access::state(session); }

template <class... Source>
static Result<Session> opened(Source&&... source) {
    return guarded([&] {
        Session session;
        log_of(session).open(std::forward<Source>(source)...);
        return session;
    });
}

static bool same_content(const Message& a, const Message& b) {
    const auto same = [](const Block& x, const Block& y) {
        if (Access::identity(x) == Access::identity(y)) return true;
        const auto* first = x.get_if<ToolResultBlock>();
        const auto* second = y.get_if<ToolResultBlock>();
        return block_to_json(x) == block_to_json(y) &&
               (!first || !second || first->details == second->details);
    };
    return a.role == b.role &&
           std::equal(a.content.begin(), a.content.end(), b.content.begin(), b.content.end(), same);
}

// The *.jsonl files, newest first, without their entry counts.
static std::vector<SessionInfo> find_files(const fs::path& directory) {
    std::vector<SessionInfo> files;
    const fs::path folder = directory.empty() ? "." : directory;
    if (is_missing(folder)) return files;
    std::multimap<double, std::string> ranked;
    for (const std::string& name : list_directory(folder, SIZE_MAX)) {
        const fs::path path = directory / to_path(name);
        // Editors and file managers leave hidden twins of a file.
        if (name.front() == '.' || path.extension() != ".jsonl") continue;
        std::optional<double> time = modified_time(path);
        // A date in the future would stay the newest, so the last entry tells. It may be ahead by a day.
        if (const double now = seconds_since_epoch(); time > now) {
            const Result<Session> session = Session::snapshot(path);
            time = session && !session->leaf().empty()
                       ? log_of(*session).tree.at(log_of(*session).tree.leaf())->timestamp
                       : 0;
            if (time > now + 86400) time = 0;
        }
        if (time) ranked.emplace(*time, name);
    }
    for (auto file = ranked.rbegin(); file != ranked.rend(); ++file)
        files.push_back({directory / to_path(file->second), file->first});
    return files;
}

}  // namespace detail

Session::Session() : state_(std::make_unique<State>()) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Result<Session> Session::open(const Path& path) {
    return detail::opened(path, detail::FileStore::Use::write);
}
Result<Session> Session::snapshot(const Path& path) {
    return detail::opened(path, detail::FileStore::Use::read);
}

Result<Session> Session::open(std::unique_ptr<SessionStore> store) {
    if (!store) return Error{ErrorKind::invalid_argument, "The store is null"};
    return detail::opened(std::move(store));
}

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
            Result<Session> session = Session::snapshot(info.path);
            if (!session) continue;
            info.entry_count = detail::log_of(*session).tree.size();
            sessions.push_back(std::move(info));
        }
        return sessions;
    });
}

Result<std::string> Session::append(Message message) {
    return detail::guarded([&] { return state_->append(detail::entries_for(std::move(message))); });
}

Result<std::string> Session::append_custom(Json data) {
    return detail::guarded(
        [&] { return state_->append({detail::new_entry("custom", {}, std::move(data))}); });
}

Result<> Session::replace_messages(std::vector<Message> messages) {
    using namespace detail;
    return guarded([&] {
        const std::vector<Message> old = this->messages();
        const auto [dropped, added] =
            std::mismatch(old.begin(), old.end(), messages.begin(), messages.end(), same_content);
        std::vector<SessionEntry> entries;
        std::set<std::string> old_ids;
        for (const Message& message : old) old_ids.insert(message.id);
        if (dropped != old.end()) {
            const Json first = dropped == old.begin() ? Json() : Json(dropped->id);
            entries.push_back(meta_entry("rewind", "first_dropped_id", first));
        }
        // A new message before an old one is a part of the rewritten history, and no prompt that undo could
        // take.
        auto end_of_copies = added;
        for (auto message = added; message != messages.end(); ++message) {
            if (old_ids.count(message->id) != 0) end_of_copies = message + 1;
        }
        for (auto message = added; message != messages.end(); ++message) {
            if (dropped != old.end()) outdate(*message);
            for (SessionEntry& entry : entries_for(std::move(*message))) {
                if (message < end_of_copies) entry.data["copy"] = true;
                entries.push_back(std::move(entry));
            }
        }
        if (!entries.empty()) state_->append(std::move(entries));
    });
}

Result<> Session::branch(const std::string& id) {
    const auto lock = state_->lock();
    return detail::guarded([&] { state_->tree.move_leaf(state_->tree.require(id)); });
}

Result<Session> Session::fork(Session into, const std::optional<std::string>& id) const {
    using namespace detail;
    return guarded([&] {
        Log& copy = log_of(into);
        if (copy.tree.size() > 0) fail(ErrorKind::invalid_argument, "A fork needs an empty session");
        std::vector<SessionEntry> entries;
        const auto lock = state_->lock();
        const Tree& tree = state_->tree;
        for (Tree::Position at = id ? tree.require(*id) : tree.leaf(); at != 0; at = tree.parent(at)) {
            if (is_one_of(meta_type(entries.emplace_back(*tree.at(at))), {"decision", "project_context"}))
                entries.pop_back();
        }
        // It holds on every branch, wherever it stands.
        if (tree.project_context())
            entries.push_back(meta_entry("project_context", "text", *tree.project_context()));
        std::reverse(entries.begin(), entries.end());
        if (!entries.empty()) copy.append(std::move(entries));
        copy.sync();
        return std::move(into);
    });
}

std::vector<WaitingCall> Session::waiting() const {
    const detail::Wait wait = state_->wait();
    return wait.waiting ? std::vector{*wait.waiting} : std::vector<WaitingCall>();
}

std::string Session::folder() const {
    const auto lock = state_->lock();
    return state_->tree.facts().folder;
}

std::vector<Message> Session::messages() const {
    const auto lock = state_->lock();
    return state_->tree.context();
}

std::string Session::leaf() const {
    const auto lock = state_->lock();
    return state_->tree.id(state_->tree.leaf());
}

std::vector<SessionEntry> Session::entries() const {
    std::vector<SessionEntry> all;
    state_->for_each([&](const SessionEntry& entry) { all.push_back(entry); });
    return all;
}

Result<SessionEntry> Session::entry(const std::string& id) const {
    const auto lock = state_->lock();
    const detail::Tree::Position at = state_->tree.find(id);
    if (at == 0) return Error{ErrorKind::invalid_argument, "The session has no entry with the id " + id};
    return *state_->tree.at_or_lost(at);
}

std::vector<TreeNode> Session::tree() const {
    std::vector<TreeNode> nodes;
    state_->for_each([&](const SessionEntry& entry) {
        nodes.push_back({entry.id, entry.type, detail::preview(entry)});
        const detail::Tree::Position parent = state_->tree.parent(nodes.size());
        if (parent == 0) return;
        nodes.back().parent = parent - 1;
        nodes[parent - 1].children.push_back(nodes.size() - 1);
    });
    return nodes;
}

Usage Session::usage() const {
    Usage total;
    state_->for_each([&](const SessionEntry& entry) {
        Usage other;
        if (entry.type != "custom") detail::merge_usage(other, detail::member(entry.data, "spent"));
        (total += entry.message.usage) += other;
    });
    return total;
}

std::filesystem::path Session::path() const {
    const auto lock = state_->lock();
    return state_->path;
}

std::vector<std::string> Session::warnings() const {
    const auto lock = state_->lock();
    return state_->warnings;
}

}  // namespace mini_agent
