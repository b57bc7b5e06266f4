// The message that stands for what a compaction has summarised.
#pragma once

#include "session/entries.hpp"

namespace mini_agent::detail {

inline constexpr const char* summary_heading = "[Previous conversation summary]\n";

// What our code adds to the model's summary, so that no summary can lose it.
static std::string carried_text(const CompactionEntry& compaction) {
    std::string text;
    if (!compaction.users_words.empty())
        text += "\n\n[What the user has said so far, from the oldest on. Their constraints still hold.]";
    for (const std::string& words : compaction.users_words) text += concat("\n<user>\n", words, "\n</user>");
    if (!compaction.changed_files.empty())
        text += concat("\n\n[The files that write and edit have changed]", compaction.changed_files);
    if (!compaction.instructions_files.empty()) {
        text +=
            "\n\n[You had read these skills and rule files. Read again those that the work still needs.]\n";
        text += join_with(compaction.instructions_files, "\n");
    }
    if (!compaction.project_note.empty()) text += concat("\n\n", compaction.project_note);
    return text;
}

inline Message summary_message(const CompactionEntry& compaction) {
    Message message = message_from(Author::library, {TextBlock{summary_heading + compaction.summary}});
    std::string carried = carried_text(compaction);
    if (!carried.empty()) message.content.emplace_back(TextBlock{std::move(carried)});
    message.container = compaction.container;
    message.container_expires_at = static_cast<double>(compaction.container_expires_at);
    return message;
}

}  // namespace mini_agent::detail
