// What the log knows of a branch beside its messages. A compaction's entry carries all of it, so nothing
// before that has to be read, and no summary can lose it.
#pragma once

#include <map>
#include <set>

#include "os/file.hpp"
#include "session/format.hpp"

namespace mini_agent::detail {

struct Facts {
    std::string folder;                 // where the tools have last worked
    std::map<std::string, Json> files;  // the newest fact about each
    std::set<std::string> unseen;       // files with news that no reply has come after
    Strings words;                      // the user's, from before the summary
    std::string note;                   // the newest from project_context_update()
    std::int64_t tokens_after = 0;      // the newest compaction

    void take(const SessionEntry& entry) {
        if (entry.data.contains("folder")) move_to(string_at(entry.data, "folder"));
        if (entry.type == "assistant") unseen.clear();
        take_file(member(entry.data, "file"));
        if (entry.data.contains("project_note")) note = entry.message.text();
        if (holds_message(entry)) return;
        note = string_at(entry.data, "note");
        for (const Json& file : member(entry.data, "files")) take_file(file);
        words.clear();
        for (const Json& text : member(entry.data, "words")) {
            if (text.is_string()) words.push_back(text);
        }
        tokens_after = count_at(entry.data, "tokens_after");
    }

    // The paths of changed files get `room` bytes.
    void carry_into(Json& data, const Strings& new_words, std::size_t room) const {
        std::string changed;
        for (const auto& [path, file] : files) {
            data["files"].push_back(file);
            if (file.contains("changed") && changed.size() <= room) changed += "\n" + path;
        }
        data.update(make_object("folder", folder, "note", note, "words", new_words, "changed",
                                changed + (changed.size() > room ? "\n..." : "")));
    }

private:
    // The folder may be the old one under a new name, or another, so what is known stays under both names.
    void move_to(std::string_view next) {
        const std::string old = std::exchange(folder, next);
        if (old.empty() || old == next) return;
        for (const auto& [path, file] : std::map(files))
            take_as(to_text(resolve(to_path(old), to_path(path))), file);
    }

    void take_as(std::string_view name, Json file) {
        file["path"] = name;
        for (const char* key : {"changed", "link"}) file.erase(key);
        take_file(file);
    }

    void take_file(const Json& file) {
        if (!file.is_object()) return;
        if (file.contains("link")) take_as(string_at(file, "link"), file);
        const std::string path(string_at(file, "path"));
        Json& fact = files[path];
        const bool is_same = member(fact, "version") == member(file, "version");
        const Json warned = is_same && !file.contains("warned") ? member(fact, "warned") : Json();
        const bool is_news =
            !is_same || file.contains("warned") || member(fact, "whole") != member(file, "whole");
        if (is_news && warned.is_null() && !fact.is_null() && !file.contains("changed")) unseen.insert(path);
        const bool was_changed = fact.contains("changed");
        fact = file;
        for (const char* key : {"undo", "folder", "folder_id", "link"}) fact.erase(key);
        if (was_changed) fact["changed"] = true;
        if (!warned.is_null()) fact["warned"] = warned;
    }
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
