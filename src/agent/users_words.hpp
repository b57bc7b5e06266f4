// The user's own words, which a compaction carries past the summary.
#pragma once

#include "session/branch.hpp"

namespace mini_agent::detail {

// It begins a last line of ours, which says what the words came with.
inline constexpr std::string_view remark_mark = "\n[Said ";

inline std::string_view without_remark(std::string_view words) {
    return words.substr(0, words.rfind(remark_mark));
}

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

// Nothing if the block is no file, or has no name.
static std::optional<std::string> name_of_attachment(const Block& block) {
    if (const auto* text = block.get_if<TextBlock>()) return name_of_tagged_file(text->text);
    if (opaque_type(block) != "document") return std::nullopt;
    return std::string(string_at(block.get_if<OpaqueBlock>()->json, "title"));
}

// A file is not the user's word, and may even hold someone else's orders. So only its name is carried.
static Strings words_in_prompt(const Message& prompt) {
    Strings words;
    Strings files;
    for (const Block& block : prompt.content) {
        const auto* text = block.get_if<TextBlock>();
        if (const std::optional<std::string> name = name_of_attachment(block)) {
            files.push_back(dump_json(*name));
        } else if (text && !is_blank(text->text)) {
            words.push_back(text->text);
        }
    }
    if (files.empty()) return words;
    if (words.empty()) words.emplace_back();
    words.back() += concat(remark_mark, "with these files attached: ", join_with(files, ", "), "]");
    return words;
}

// "Too risky" means nothing without its call.
static std::string words_of_denial(const Denial& denial, const Message& reply) {
    std::string denied = "a call";
    for (const ToolUseBlock* call : blocks_of<ToolUseBlock>(reply)) {
        if (call->id == denial.call_id)
            denied = concat("the call ", call->name, " ", first_bytes(dump_json(call->input), 120));
    }
    return concat(denial.reason, remark_mark, "when denying ", denied, "]");
}

// The words in the context's message with this index.
static Strings words_in_message(const Branch& branch, std::size_t index) {
    const Message& message = branch.context()[index];
    if (is_written_by_user(message)) return words_in_prompt(message);
    if (index == 0) return {};
    const std::map<Position, Denial>& denials = branch.facts().denials;
    const auto end = denials.upper_bound(branch.origin(index));
    Strings words;
    for (auto denial = denials.upper_bound(branch.origin(index - 1)); denial != end; ++denial)
        words.push_back(words_of_denial(denial->second, branch.context()[index - 1]));
    return words;
}

// What the last summary has carried, and the words in the first `count` messages, within `room` bytes. A long
// text keeps its start and its end.
inline Strings users_words(const Branch& branch, std::size_t count, std::size_t room) {
    const std::size_t room_for_first = room / 3;
    const std::size_t room_for_later = std::max(room / 16, std::min<std::size_t>(room / 4, 1000));
    Strings words = branch.facts().users_words;
    for (std::size_t index = 0; index < count; ++index) {
        const bool is_from_prompt = is_written_by_user(branch.context()[index]);
        for (const std::string& text : words_in_message(branch, index)) {
            // A host may give one reason for many calls, which must not crowd out the prompts.
            const auto says_the_same = [&](const std::string& earlier) {
                return without_remark(earlier) == without_remark(text);
            };
            if (!is_from_prompt && any_of(words, says_the_same)) continue;
            words.push_back(shorten(text, words.empty() ? room_for_first : room_for_later));
        }
    }
    shorten_older_words(words, room);
    drop_older_words(words, room);
    return words;
}

}  // namespace mini_agent::detail
