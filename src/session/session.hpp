// The history of a conversation: a tree of entries, in memory, in an append-only JSONL file or in
// a store of yours.
#pragma once

#include "core/error.hpp"
#include "core/message.hpp"
#include "os/path.hpp"
#include "session/store.hpp"

namespace mini_agent {

// One line of a session.
struct SessionEntry {
    std::string id{};
    std::optional<std::string> parent_id{};
    std::string type{};  // "user", "assistant", "tool_result", "meta", "custom", or one from a later version
    double timestamp = 0;  // seconds since the epoch
    Message message{};     // for the first three types; a tool_result has one block
    Json data{};           // for the others; for the first three, null or what is saved beside the message
};

// An entry in brief, for showing the tree to a user.
struct TreeNode {
    std::string id{};
    std::string type{};
    std::string data_preview{};           // one short line
    std::optional<std::size_t> parent{};  // positions in the same list
    std::vector<std::size_t> children{};
};

// What list_sessions() tells of a file.
struct SessionInfo {
    std::filesystem::path path{};
    double modified = 0;  // seconds since the epoch
    std::size_t entry_count = 0;
};

// A call at which a run has paused.
struct WaitingCall {
    // It is unique, which the call's own id is not with every server. So keep this one with your question.
    std::string id{};
    ToolUseBlock call{};
    bool needs_result = false;  // the tool has deferred its result; otherwise the call waits for approval
    bool is_decided = false;    // all that it lacks is resume()
    std::string folder{};       // in which the built-in tools worked, or ""
    Json details{};             // what deferred() or defer() was given
    // If `call` is a sub-agent's, these are the calls that have led to it, from the outermost on.
    std::vector<ToolUseBlock> parents{};
};

// The leaf is the entry that the next one is appended to; the context is the path from the root to it.
// All members are safe from any thread, but do not change a session while a run uses it. Those that only read
// never wait for the store, unless they need an old entry that has left memory.
// One that has been moved from can only be assigned to or destroyed.
class Session {
public:
    // A session in memory.
    Session();
    Session(Session&& other) noexcept;
    Session& operator=(Session&& other) noexcept;
    ~Session();

    // The next three functions make missing folders, and lock the file until the session is destroyed. They
    // fail, and leave the file as it is, if it cannot be written, is no session, or is in use
    // (ErrorKind::busy).

    // Starts a new file in the directory.
    static Result<Session> create(const Path& directory);
    // Opens that file, and goes on from its last entry. A missing file is a new session.
    static Result<Session> open(const Path& path);
    // Opens the newest *.jsonl file in the directory, or creates one.
    static Result<Session> continue_recent(const Path& directory);

    // Loads the store, and owns it from then on. An empty store is a new session.
    static Result<Session> open(std::unique_ptr<SessionStore> store);

    // Reads a file into a session in memory. It takes no lock and never writes, so the file may be in use.
    // A file of over 8 MiB may stay open, to read old entries from.
    static Result<Session> snapshot(const Path& path);

    // Adds the message after the leaf, and returns its id. On failure nothing has changed.
    Result<std::string> append(Message message);
    // Adds an entry of your own, which is never sent, and returns its id. entries() has it, with the type
    // "custom". Unlike most changes, this one may be made during a run.
    Result<std::string> append_custom(Json data);
    // Saves a value of your own under that name, such as a title or a permission. The newest holds on every
    // branch, so neither branch() nor an undo takes it back. This too may be done during a run.
    Result<> set_property(const std::string& name, Json value);
    // Null if there is none.
    Json property(const std::string& name) const;
    // Makes `messages` the context. The old entries stay in the tree. From the first message that differs,
    // signed thinking is dropped, as its signature would no longer hold.
    Result<> replace_messages(std::vector<Message> messages);
    // Moves the leaf to that entry, or for "" to before the first. Nothing is written until the next append.
    // The context becomes what it was just after that entry, so a later compaction is undone.
    Result<> branch(const std::string& id);

    // Copies the branch that ends at the leaf, or at the entry `id`, into an empty session of any store, and
    // returns that. Decisions on waiting calls are not copied.
    Result<Session> fork(Session into = {}, const std::optional<std::string>& id = {}) const;

    // The calls that wait at the leaf. As calls run in order, there is at most one.
    std::vector<WaitingCall> waiting() const;
    // The folder in which the built-in tools have last worked, or "".
    std::string folder() const;
    // Gives a copy of the context: the messages that the model sees. Those that a compaction has kept come
    // without their signed thinking and their usage.
    std::vector<Message> messages() const;
    // The leaf's id, or "".
    std::string leaf() const;
    // These two give all entries of all branches, in the order in which they were written. Old ones are read
    // from the store, and one that it has lost is a meta entry of the type "lost".
    std::vector<SessionEntry> entries() const;
    std::vector<TreeNode> tree() const;
    // Gives one entry, so that a long session need not be in memory. It fails for an unknown id.
    Result<SessionEntry> entry(const std::string& id) const;
    // Adds up what all branches have cost: replies, failed attempts, summaries and what tools reported.
    Usage usage() const;
    // The session's file, or empty if it has none. If another program overwrites that file, the session moves
    // to a new one, and this changes.
    std::filesystem::path path() const;
    // Describes the damage that was found on opening or since, and what project_context_update() has left
    // out. A run also sends each of these once, as a Warning.
    std::vector<std::string> warnings() const;

private:
    friend struct detail::Access;
    struct State;
    std::unique_ptr<State> state_;
};

// Lists the sessions in a directory, newest first, and passes over other files. A missing directory has none.
Result<std::vector<SessionInfo>> list_sessions(const Path& directory);
// The same without reading them, so it gives every *.jsonl file, and no entry counts.
Result<std::vector<SessionInfo>> session_files(const Path& directory);

}  // namespace mini_agent
