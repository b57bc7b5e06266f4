#include "session/session.hpp"

#include "core/access.hpp"
#include "core/blocks.hpp"
#include "core/event.hpp"
#include "core/failure.hpp"
#include "core/json.hpp"
#include "os/clock.hpp"
#include "os/random.hpp"
#include "session/format.hpp"
#include "session/state.hpp"

namespace mini_agent {
namespace detail {

static LoadedSession load_session(File& file) {
    SessionLoader loader(file.path().string());
    for (std::string chunk = file.read(chunk_size); !chunk.empty(); chunk = file.read(chunk_size))
        loader.feed(chunk);
    return loader.finish();
}

// The *.jsonl files, newest first, without their entry counts.
static std::vector<SessionInfo> session_files(const fs::path& directory) {
    std::vector<SessionInfo> files;
    std::error_code error;
    const fs::path folder = directory.empty() ? "." : directory;
    if (fs::status(folder, error).type() == fs::file_type::not_found) return files;
    for (const std::string& name : list_directory(folder, SIZE_MAX)) {
        const fs::path path = directory / name;
        // Editors and file managers leave hidden twins of a file.
        if (name.front() == '.' || path.extension() != ".jsonl") continue;
        if (const std::optional<double> time = modified_time(path)) files.push_back({path, *time});
    }
    std::sort(files.begin(), files.end(), [](const SessionInfo& a, const SessionInfo& b) {
        return std::tie(a.modified, a.path) > std::tie(b.modified, b.path);
    });
    return files;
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

}  // namespace detail

std::string Session::State::append(std::vector<SessionEntry> entries) {
    const std::lock_guard<std::mutex> lock(mutex);
    std::string lines = needs_newline ? "\n" : "";
    std::optional<std::string> parent_id;
    if (tree.leaf() != 0) parent_id = tree.entries()[tree.leaf() - 1].id;
    for (SessionEntry& entry : entries) {
        while (entry.id.empty() || tree.find(entry.id) != 0) entry.id = detail::random_id();
        entry.parent_id = std::exchange(parent_id, entry.id);
        if (entry.timestamp == 0) entry.timestamp = detail::seconds_since_epoch();
        if (file) lines += detail::encode_entry(entry);
    }
    if (file) {
        try {
            if (torn) file->truncate(end);
            file->write_at(end, lines);
        } catch (const detail::Failure&) {
            torn = !detail::guarded([&] { file->truncate(end); });
            throw;
        }
        end += lines.size();
        torn = needs_newline = false;
        unsynced = true;
    }
    for (SessionEntry& entry : entries) tree.move_leaf(tree.add(std::move(entry), tree.leaf()));
    return tree.entries().back().id;
}

void Session::State::append_meta(Json data) { append({detail::meta_entry(std::move(data))}); }

void Session::State::replace_messages(std::vector<Message> messages) {
    std::unique_lock<std::mutex> lock(mutex);
    const std::vector<Message>& old = tree.context();
    const auto [dropped, added] =
        std::mismatch(old.begin(), old.end(), messages.begin(), messages.end(), detail::same_content);
    std::vector<SessionEntry> entries;
    if (dropped != old.end()) {
        entries.push_back(
            detail::meta_entry(detail::rewind_meta(dropped == old.begin() ? nullptr : &*dropped)));
    }
    const bool only_grows = entries.empty();
    lock.unlock();
    for (auto message = added; message != messages.end(); ++message) {
        if (!only_grows) {
            detail::drop_thinking(*message);
            message->usage = {};
        }
        for (SessionEntry& entry : detail::entries_for(std::move(*message)))
            entries.push_back(std::move(entry));
    }
    if (!entries.empty()) append(std::move(entries));
}

void Session::State::sync() {
    std::unique_lock<std::mutex> lock(mutex);
    if (!std::exchange(unsynced, false)) return;
    lock.unlock();  // readers need not wait for the disk
    file->sync();
}

Session::Session() : state_(std::make_unique<State>()) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Result<Session> Session::open(const std::filesystem::path& path) {
    return detail::guarded([&] {
        Session session;
        State& state = *session.state_;
        static_cast<detail::LoadedSession&>(state) = detail::load_session(state.file.emplace(path));
        return session;
    });
}

Result<Session> Session::snapshot(const std::filesystem::path& path) {
    return detail::guarded([&] {
        Session session;
        detail::File file(path);
        static_cast<detail::LoadedSession&>(*session.state_) = detail::load_session(file);
        return session;
    });
}

Result<Session> Session::create(const std::filesystem::path& directory) {
    const Result<std::string> id = detail::guarded(detail::random_id);
    if (!id) return id.error();
    return open(directory / (detail::format_utc_time("%Y-%m-%dT%H-%M-%S_") + *id + ".jsonl"));
}

Result<Session> Session::continue_recent(const std::filesystem::path& directory) {
    const auto files = detail::guarded([&] { return detail::session_files(directory); });
    if (!files) return files.error();
    return files->empty() ? create(directory) : open(files->front().path);
}

Result<std::vector<SessionInfo>> list_sessions(const std::filesystem::path& directory) {
    return detail::guarded([&] {
        std::vector<SessionInfo> sessions;
        for (SessionInfo& info : detail::session_files(directory)) {
            const Result<Session> session = Session::snapshot(info.path);
            if (!session) continue;
            info.entry_count = detail::Access::state(*session).tree.entries().size();
            sessions.push_back(std::move(info));
        }
        return sessions;
    });
}

Result<std::string> Session::append(Message message) {
    return detail::guarded([&] { return state_->append(detail::entries_for(std::move(message))); });
}

Result<> Session::replace_messages(std::vector<Message> messages) {
    return detail::guarded([&] { state_->replace_messages(std::move(messages)); });
}

Result<> Session::branch(const std::string& id) {
    const std::lock_guard<std::mutex> lock(state_->mutex);
    const detail::Tree::Position position = id.empty() ? 0 : state_->tree.find(id);
    if (position == 0 && !id.empty()) {
        return Error{ErrorKind::invalid_argument, "The session has no entry with the id \"" + id + "\""};
    }
    state_->tree.move_leaf(position);
    return {};
}

std::vector<Message> Session::messages() const {
    const std::lock_guard<std::mutex> lock(state_->mutex);
    return state_->tree.context();
}

std::string Session::leaf() const {
    const std::lock_guard<std::mutex> lock(state_->mutex);
    return state_->tree.leaf() == 0 ? "" : state_->tree.entries()[state_->tree.leaf() - 1].id;
}

std::vector<SessionEntry> Session::entries() const {
    const std::lock_guard<std::mutex> lock(state_->mutex);
    return {state_->tree.entries().begin(), state_->tree.entries().end()};
}

std::vector<TreeNode> Session::tree() const {
    const std::lock_guard<std::mutex> lock(state_->mutex);
    std::vector<TreeNode> nodes;
    for (const SessionEntry& entry : state_->tree.entries()) {
        nodes.push_back({entry.id, entry.type, detail::preview(entry)});
        const detail::Tree::Position parent = state_->tree.parent(nodes.size());
        if (parent == 0) continue;
        nodes.back().parent = parent - 1;
        nodes[parent - 1].children.push_back(nodes.size() - 1);
    }
    return nodes;
}

std::filesystem::path Session::path() const { return state_->file ? state_->file->path() : ""; }

std::vector<std::string> Session::warnings() const { return state_->warnings; }

}  // namespace mini_agent
