// What is behind a Session: its log, and what one run leaves to the next in memory.
#pragma once

#include <atomic>

#include "core/access.hpp"
#include "session/log.hpp"

namespace mini_agent {
namespace detail {

// None of this is saved. Only the thread of a run uses it.
struct Carryover {
    // The result of a call that the store has failed to take.
    struct UnsavedResult {
        SessionEntry entry;
        std::string after_id;  // of the message that it follows
    };
    std::optional<UnsavedResult> unsaved_result;

    // What runs have learnt with one model. It is forgotten when the model changes.
    struct Experience {
        std::string model{};
        std::int64_t failed_summary_tokens = 0;  // the size of the context when a summary last failed
        bool has_warned_of_cut = false;          // that the server reads only a part of the conversation
        bool has_warned_of_size = false;         // that the working folder is too large for undo
    };
    Experience experience;

    std::size_t warnings_told = 0;  // of those in the log
};

// project_context_update() gives the host a plain string, and the host makes a message of it. So the only way
// to know that message is by its text. Safe from any thread.
class ExpectedProjectNote {
public:
    void expect(std::string note) {
        const std::lock_guard lock(mutex_);
        note_ = std::move(note);
    }

    void mark_if_expected(SessionEntry& entry) const {
        const std::lock_guard lock(mutex_);
        const bool is_note = !note_.empty() && is_user_entry(entry) && entry.message.text() == note_;
        if (is_note) write_into(entry, PromptNotes{"", true});
    }

private:
    mutable std::mutex mutex_;
    std::string note_;
};

}  // namespace detail

struct Session::State {
    // For entries that may hold a message from the user's side.
    std::string append_messages(std::vector<SessionEntry> entries) {
        for (SessionEntry& entry : entries) project_note.mark_if_expected(entry);
        return log.append(std::move(entries));
    }

    detail::Log log;
    detail::Carryover carryover;
    detail::ExpectedProjectNote project_note;
    // It is set while before_turn sees a project context that was gathered a moment ago, so that
    // project_context_update() does not search the project a second time.
    std::atomic<bool> has_fresh_project_context{false};
};

namespace detail {

inline Log& log_of(const Session& session) { return Access::state(session).log; }

}  // namespace detail
}  // namespace mini_agent
