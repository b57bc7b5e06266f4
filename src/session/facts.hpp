// What the log knows of a branch beside its messages. A compaction's entry carries what no summary may lose,
// so that nothing before it has to be read.
#pragma once

#include <map>

#include "files/knowledge.hpp"
#include "session/format.hpp"

namespace mini_agent::detail {

struct SightingInContext {
    Sighting sighting;
    Block result;          // that it came with
    std::size_t position;  // of that entry
};

struct Facts {
    std::string folder;                                       // where the tools have last worked
    std::multimap<std::string, SightingInContext> sightings;  // by path, and then from the oldest on
    Strings words;                                            // the user's, from before the summary
    std::string note;                                         // the newest from project_context_update()
    std::int64_t tokens_after = 0;                            // the newest compaction

    void take_message(const SessionEntry& entry, std::size_t position) {
        if (entry.data.contains("folder")) folder = string_at(entry.data, "folder");
        if (entry.data.contains("project_note")) note = entry.message.text();
        if (entry.type != "tool_result") return;
        for (const Sighting& sighting : sightings_from_json(member(entry.data, "seen")))
            sightings.emplace(sighting.path, SightingInContext{sighting, entry.message.content[0], position});
        for (const std::string& name : files_changed_by(entry)) note_change(name);
    }

    void take_compaction(const SessionEntry& entry) {
        if (entry.data.contains("folder")) folder = string_at(entry.data, "folder");
        note = string_at(entry.data, "note");
        words.clear();
        for (const Json& text : member(entry.data, "words")) {
            if (text.is_string()) words.push_back(text);
        }
        changed_.clear();
        const std::vector<std::string_view> newest_first = split(string_at(entry.data, "changed"), "\n");
        for (auto name = newest_first.rbegin(); name != newest_first.rend(); ++name) {
            if (!name->empty()) note_change(*name);
        }
        tokens_after = count_at(entry.data, "tokens_after");
    }

    // For the results that have left the context: all but those from `first` to `last`.
    void keep_sightings_between(std::size_t first, std::size_t last) {
        for (auto noted = sightings.begin(); noted != sightings.end();) {
            const bool stays = noted->second.position >= first && noted->second.position <= last;
            noted = stays ? std::next(noted) : sightings.erase(noted);
        }
    }

    // The names of changed files get `room` bytes.
    void carry_into(Json& data, const Strings& new_words, std::size_t room) const {
        data.update(
            make_object("folder", folder, "note", note, "words", new_words, "changed", changed_lines(room)));
    }

private:
    void note_change(std::string_view name) { changed_[replace_all(name, "\n", "\\n")] = ++changes_; }

    // The newest first, each after a newline.
    std::string changed_lines(std::size_t room) const {
        std::map<std::size_t, std::string_view> by_age;
        for (const auto& [name, number] : changed_) by_age[changes_ - number] = name;
        std::string lines;
        for (const auto& [age, name] : by_age) {
            if (lines.size() > room) return lines + "\n...";
            lines.append("\n").append(name);
        }
        return lines;
    }

    std::map<std::string, std::size_t>
        changed_;  // by write and edit, each with the number of its last change
    std::size_t changes_ = 0;
};

// The first prompt and the newest that fit into `room` bytes, a long one as its start and its end. Each block
// counts alone, so that attached files do not hide the words between them.
inline Strings users_words(Strings words, const Messages& messages, std::size_t room) {
    const std::size_t each = std::max(room / 16, std::min<std::size_t>(room / 4, 1000));
    for (const Message& message : messages) {
        const bool is_users = message.role == Role::user &&
                              (message.author == Author::user || message.author == Author::steering);
        for (const TextBlock* block : blocks_of<TextBlock>(message)) {
            if (is_users && !is_blank(block->text))
                words.push_back(shorten(block->text, words.empty() ? room / 3 : each));
        }
    }
    // Before any prompt goes, older long ones get shorter.
    std::size_t size = 0;
    for (const std::string& text : words) size += text.size() + 16;
    for (std::size_t i = 1; i + 4 < words.size() && size > room; ++i) {
        if (words[i].size() <= 400) continue;
        size -= words[i].size();
        size += (words[i] = shorten(words[i], 300)).size();
    }
    size = words.empty() ? 0 : words[0].size();
    auto kept = words.end();
    while (kept - words.begin() > 1 && (size += kept[-1].size() + 16) <= room) --kept;
    if (!words.empty()) words.erase(words.begin() + 1, kept);
    return words;
}

// The message that stands for what a compaction has summarised.
inline Message summary_message(const SessionEntry& entry) {
    std::string carried;
    for (const Json& text : member(entry.data, "words")) {
        if (text.is_string()) carried += "\n<user>\n" + text.get<std::string>() + "\n</user>";
    }
    if (!carried.empty())
        carried.insert(
            0, "\n\n[What the user has said so far, from the oldest on. Their constraints still hold.]");
    if (const std::string_view paths = string_at(entry.data, "changed"); !paths.empty())
        carried.append("\n\n[The files that write and edit have changed]").append(paths);
    if (const std::string_view note = string_at(entry.data, "note"); !note.empty())
        carried.append("\n\n").append(note);
    Message message =
        message_from(Author::library, {TextBlock{concat(summary_heading, string_at(entry.data, "summary"))}});
    if (!carried.empty()) message.content.emplace_back(TextBlock{std::move(carried)});
    std::tie(message.id, message.timestamp) = std::tie(entry.id, entry.timestamp);
    return message;
}

}  // namespace mini_agent::detail
