// The user's own words, which a compaction carries past the summary.
#pragma once

#include "core/blocks.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

static bool is_written_by_user(const Message& message) {
    return message.role == Role::user &&
           (message.author == Author::user || message.author == Author::steering);
}

// With the tags that the summary puts around it.
static std::size_t carried_size(const std::string& text) { return text.size() + 16; }

// Before any text goes, long ones get shorter, from the oldest on. The first and the newest four are spared.
static void shorten_older_words(Strings& words, std::size_t room) {
    std::size_t size = 0;
    for (const std::string& text : words) size += carried_size(text);
    for (std::size_t i = 1; i + 4 < words.size() && size > room; ++i) {
        if (words[i].size() <= 400) continue;
        size -= words[i].size();
        words[i] = shorten(words[i], 300);
        size += words[i].size();
    }
}

// Keeps the first text, and the newest that fit.
static void drop_older_words(Strings& words, std::size_t room) {
    if (words.empty()) return;
    std::size_t size = words[0].size();
    std::size_t first_kept = words.size();
    while (first_kept > 1 && size + carried_size(words[first_kept - 1]) <= room) {
        --first_kept;
        size += carried_size(words[first_kept]);
    }
    words.erase(words.begin() + 1, words.begin() + static_cast<std::ptrdiff_t>(first_kept));
}

// Adds the user's texts in `messages` to the earlier `words`, within `room` bytes. A long one keeps its start
// and its end. Each block counts alone, so that attached files do not hide the words between them.
inline Strings users_words(Strings words, const Messages& messages, std::size_t room) {
    const std::size_t room_for_first = room / 3;
    const std::size_t room_for_later = std::max(room / 16, std::min<std::size_t>(room / 4, 1000));
    for (const Message& message : messages) {
        if (!is_written_by_user(message)) continue;
        for (const TextBlock* block : blocks_of<TextBlock>(message)) {
            if (is_blank(block->text)) continue;
            words.push_back(shorten(block->text, words.empty() ? room_for_first : room_for_later));
        }
    }
    shorten_older_words(words, room);
    drop_older_words(words, room);
    return words;
}

}  // namespace mini_agent::detail
