#include "session/session.hpp"

#include "session/replacement.hpp"
#include "session/state.hpp"

namespace mini_agent {
namespace detail {

static Result<Session> open_file(const Path& path, FileStore::Use use) {
    return guarded([&] {
        Session session;
        log_of(session).open(path, use);
        return session;
    });
}

// Passes on the entries that there are now, in the order in which they were written.
static void for_each_entry(const Log& log, const std::function<void(const SessionEntry&)>& take) {
    const std::size_t count = log.tree()->size();
    for (Position at = 1; at <= count; ++at) take(*log.entry_or_lost(at));
}

// The entries from the root to `last`, without decisions, which would let a call run twice.
static std::vector<SessionEntry> entries_for_fork(const Log& log, Position last) {
    std::vector<SessionEntry> entries;
    for (Position at = last; at != 0; at = log.tree()->parent(at)) {
        const SharedEntry entry = log.entry(at);
        const bool holds_on_every_branch = is_a<ProjectContextEntry>(*entry) || is_a<PropertyEntry>(*entry);
        if (!is_a<DecisionEntry>(*entry) && !holds_on_every_branch) entries.push_back(*entry);
    }
    // Those are copied wherever their entries stand.
    const auto tree = log.tree();
    if (tree->project_context()) entries.push_back(meta_entry(ProjectContextEntry{*tree->project_context()}));
    for (const auto& [name, value] : tree->properties())
        entries.push_back(meta_entry(PropertyEntry{name, value}));
    std::reverse(entries.begin(), entries.end());
    return entries;
}

// One short line, for TreeNode.
static std::string preview(const SessionEntry& entry) {
    std::string text = holds_message(entry) ? "" : std::string(string_at(entry.data, "type"));
    for (const Block& block : entry.message.content) {
        if (const auto* words = block.get_if<TextBlock>()) text += concat(" ", first_bytes(words->text, 400));
        if (const auto* call = block.get_if<ToolUseBlock>())
            text += concat(" ", call->name, " ", dump_json(call->input));
        if (const auto* result = block.get_if<ToolResultBlock>()) text += first_bytes(result->content, 400);
        if (block.get_if<ImageBlock>()) text += " [image]";
    }
    const std::string line = one_line(first_bytes(text, 800));
    return mend_utf8(std::string(first_chars(line, 80)));
}

}  // namespace detail

Session::Session() : state_(std::make_unique<State>()) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Result<Session> Session::open(const Path& path) { return open_file(path, detail::FileStore::Use::write); }

Result<Session> Session::snapshot(const Path& path) { return open_file(path, detail::FileStore::Use::read); }

Result<Session> Session::open(std::unique_ptr<SessionStore> store) {
    if (!store) return Error{ErrorKind::invalid_argument, "The store is null"};
    return detail::guarded([&] {
        Session session;
        session.state_->log.open(std::move(store));
        return session;
    });
}

Result<std::string> Session::append(Message message) {
    return detail::guarded([&] { return state_->append_messages(detail::entries_for(std::move(message))); });
}

Result<std::string> Session::append_custom(Json data) {
    return detail::guarded([&] { return state_->log.append({detail::custom_entry(std::move(data))}); });
}

Result<> Session::set_property(const std::string& name, Json value) {
    using namespace detail;
    return guarded([&] {
        state_->log.append({meta_entry(PropertyEntry{mend_utf8(name), std::move(value)})});
    });
}

Json Session::property(const std::string& name) const {
    const auto tree = state_->log.tree();
    const auto found = tree->properties().find(detail::mend_utf8(name));
    return found == tree->properties().end() ? Json() : found->second;
}

Result<> Session::replace_messages(std::vector<Message> messages) {
    return detail::guarded([&] {
        std::vector<SessionEntry> entries = detail::entries_to_replace(this->messages(), std::move(messages));
        if (!entries.empty()) state_->append_messages(std::move(entries));
    });
}

Result<> Session::branch(const std::string& id) {
    return detail::guarded([&] { state_->log.move_leaf(id); });
}

Result<Session> Session::fork(Session into, const std::optional<std::string>& id) const {
    return detail::guarded([&] {
        detail::Log& copy = into.state_->log;
        if (copy.tree()->size() > 0) detail::reject("A fork needs an empty session");
        const detail::Log& log = state_->log;
        const detail::Position last = id ? log.tree()->require(*id) : log.tree()->leaf();
        std::vector<SessionEntry> entries = entries_for_fork(log, last);
        if (!entries.empty()) copy.append(std::move(entries));
        copy.sync();
        return std::move(into);
    });
}

std::vector<WaitingCall> Session::waiting() const {
    const detail::Wait wait = state_->log.tree()->wait();
    if (!wait.question) return {};
    const detail::WaitingEntry& question = *wait.question;
    const bool is_decided = wait.decision.has_value();
    return {WaitingCall{wait.question_id, *question.call, question.needs_result, is_decided, question.folder,
                        question.details, question.parents}};
}

std::string Session::folder() const { return state_->log.tree()->branch().facts().folder; }

std::vector<Message> Session::messages() const { return state_->log.tree()->branch().context(); }

std::string Session::leaf() const {
    const auto tree = state_->log.tree();
    return tree->id(tree->leaf());
}

std::vector<SessionEntry> Session::entries() const {
    std::vector<SessionEntry> all;
    for_each_entry(state_->log, [&](const SessionEntry& entry) { all.push_back(entry); });
    return all;
}

Result<SessionEntry> Session::entry(const std::string& id) const {
    const detail::Position at = state_->log.tree()->find(id);
    if (at == 0) return Error{ErrorKind::invalid_argument, "The session has no entry with the id " + id};
    return *state_->log.entry_or_lost(at);
}

std::vector<TreeNode> Session::tree() const {
    std::vector<TreeNode> nodes;
    for_each_entry(state_->log, [&](const SessionEntry& entry) {
        const std::size_t index = nodes.size();
        nodes.push_back({entry.id, entry.type, detail::preview(entry)});
        const detail::Position parent = state_->log.tree()->parent(index + 1);
        if (parent == 0) return;
        nodes[index].parent = parent - 1;
        nodes[parent - 1].children.push_back(index);
    });
    return nodes;
}

Usage Session::usage() const {
    Usage total;
    for_each_entry(state_->log, [&](const SessionEntry& entry) {
        total += entry.message.usage;
        total += detail::read_as<detail::CommonNotes>(entry).spent;
    });
    return total;
}

std::filesystem::path Session::path() const { return state_->log.file_names().given; }

std::vector<std::string> Session::warnings() const { return state_->log.warnings(); }

}  // namespace mini_agent
