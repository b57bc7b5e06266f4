// The editor, as one session talks to it.
#pragma once

#include <atomic>

#include "../terminal/screen.hpp"
#include "rpc.hpp"

namespace acp {

// What it has said in `initialize` that it can do.
struct Offers {
    bool reads_files = false;
    bool writes_files = false;
    bool shows_notices = false;
    bool shows_compaction = false;
};

inline Json text_block(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

// Editors render text as Markdown. In a fence that is longer than any run of backticks in it, it stays text.
inline std::string fenced(const std::string& text) {
    std::string inside = printable(text);
    if (inside.empty() || inside.back() != '\n') inside += '\n';
    std::size_t longest_run = 2;
    std::size_t run = 0;
    for (const char c : inside) {
        run = c == '`' ? run + 1 : 0;
        longest_run = std::max(longest_run, run);
    }
    const std::string fence(longest_run + 1, '`');
    return fence + "\n" + inside + fence + "\n";
}

// Safe from any thread.
class Editor {
public:
    Editor(Rpc& rpc, std::string id, Offers offered)
        : session_id(std::move(id)), offers(offered), rpc_(rpc) {}

    const std::string session_id;
    const Offers offers;

    ma::Result<Json> ask(const char* method, Json params, const ma::CancelToken& cancel) {
        params["sessionId"] = session_id;
        return rpc_.ask(method, params, cancel);
    }

    void update(const char* kind, Json fields) {
        fields["sessionUpdate"] = kind;
        rpc_.notify("session/update", {{"sessionId", session_id}, {"update", std::move(fields)}});
    }

    // Chunks with the same id make up one message.
    void chunk(const char* kind, const Json& content, const std::string& message_id) {
        update(kind, {{"content", content}, {"messageId", message_id}});
    }

    // An id for a message or a call. It is unique in the session, also if that is loaded again.
    std::string new_id() { return id_prefix_ + std::to_string(++last_number_); }

    // These two also go to standard error, which editors keep as a log.
    void inform(const std::string& text) {
        note(text);
        show_notice("info", text);
    }
    void warn(const std::string& text) {
        ::warn(text);
        show_notice("warning", text);
    }

private:
    // An editor without notices gets a thought, which it shows apart from the model's answer.
    void show_notice(const char* severity, const std::string& text) {
        if (offers.shows_notices)
            return update("notice", {{"severity", severity}, {"title", printable(text)}});
        chunk("agent_thought_chunk", text_block("\n" + fenced(text)), new_id());
    }

    Rpc& rpc_;
    const std::string id_prefix_ = random_hex(8) + "-";
    std::atomic<std::uint64_t> last_number_{0};
};

}  // namespace acp
