// Questions about what a session holds.
#pragma once

#include "../text/text.hpp"

inline bool is_from_user(const ma::Message& message) {
    if (message.role != ma::Role::user) return false;
    return message.author == ma::Author::user || message.author == ma::Author::steering;
}

// The words of the user, without what is attached to them. "" for any other message.
inline std::string prompt_in(const ma::Message& message) {
    if (!is_from_user(message)) return "";
    for (const ma::Block& block : message.content) {
        if (const auto* text = block.get_if<ma::TextBlock>()) return text->text;
    }
    return "";
}

inline bool has_prompt(const ma::Session& start) {
    const std::vector<ma::SessionEntry> entries = start.entries();
    return std::any_of(entries.begin(), entries.end(),
                       [](const ma::SessionEntry& entry) { return entry.type == "user"; });
}

// The first line of the first prompt, or "".
inline std::string title_of(const ma::Session& start) {
    for (const ma::SessionEntry& entry : start.entries()) {
        std::string title = first_line(prompt_in(entry.message));
        if (!title.empty()) return title;
    }
    return "";
}

// Whether an error, a limit, an abort, a pause or a crash has left the model with more to do.
inline bool is_unfinished(const ma::Session& session) {
    const std::vector<ma::Message> messages = session.messages();
    if (messages.empty()) return false;
    const ma::Message& last = messages.back();
    // A summary stands alone only if it has taken in a final answer.
    if (last.role == ma::Role::user) return messages.size() > 1 || is_from_user(last);
    for (const ma::Block& block : last.content) {
        if (block.get_if<ma::ToolUseBlock>()) return true;
    }
    return is_among(last.stop_reason, {"max_tokens", "model_context_window_exceeded", "pause_turn"});
}
