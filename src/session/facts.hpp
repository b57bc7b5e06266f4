// What a branch knows beside its messages.
#pragma once

#include <map>

#include "session/entries.hpp"

namespace mini_agent::detail {

// An entry's place among all that were written, from 1. The root above all entries has 0.
using Position = std::size_t;

struct SightingInContext {
    Sighting sighting;
    Block result;       // that it came with
    Position position;  // of that result
};

struct Denial {
    std::string call_id;
    std::string reason;
};

// The names of the files that write and edit have changed, in the order of their last change.
class ChangedFiles {
public:
    void add(std::string_view name) { last_change_[replace_all(name, "\n", "\\n")] = ++changes_; }

    // The newest first, each after a newline, in about `room` bytes.
    std::string to_lines(std::size_t room) const {
        std::map<std::size_t, std::string> by_age;
        for (const auto& [name, number] : last_change_) by_age[changes_ - number] = name;
        std::string lines;
        for (const auto& [age, name] : by_age) {
            if (lines.size() > room) return lines + "\n...";
            lines.append("\n").append(name);
        }
        return lines;
    }

    static ChangedFiles from_lines(std::string_view lines) {
        ChangedFiles files;
        const std::vector<std::string_view> newest_first = split(lines, "\n");
        for (auto name = newest_first.rbegin(); name != newest_first.rend(); ++name) {
            if (!name->empty()) files.add(*name);
        }
        return files;
    }

private:
    std::map<std::string, std::size_t> last_change_;
    std::size_t changes_ = 0;
};

struct Facts {
    std::string folder;                                       // where the tools have last worked
    std::multimap<std::string, SightingInContext> sightings;  // by path, and then from the oldest on
    std::map<Position, Denial> denials;                       // those in the context that have a reason
    ChangedFiles changed_files;
    std::string project_note;            // the newest from project_context_update() that the model sees
    Position project_note_position = 0;  // 0 if the summary carries it
    Strings users_words;                 // from before the summary
    Strings instructions_files;          // read before the summary
    std::int64_t tokens_after_summary = 0;
    std::string tools_hash;  // of the newest ToolsEntry

    void take_prompt(const SessionEntry& entry, Position position) {
        auto notes = read_as<PromptNotes>(entry);
        if (!notes.folder.empty()) folder = std::move(notes.folder);
        if (!notes.is_project_note) return;
        project_note = entry.message.text();
        project_note_position = position;
    }

    void take_result(const SessionEntry& entry, Position position) {
        auto notes = read_as<ResultNotes>(entry);
        for (Sighting& sighting : notes.seen) {
            std::string path = sighting.path;
            sightings.emplace(std::move(path),
                              SightingInContext{std::move(sighting), entry.message.content[0], position});
        }
        for (const std::string& name : notes.changed_files()) changed_files.add(name);
        if (notes.reason_for_denial.empty()) return;
        const std::string& call_id = entry.message.content[0].get_if<ToolResultBlock>()->tool_use_id;
        denials[position] = {call_id, std::move(notes.reason_for_denial)};
    }

    // The messages up to `last_summarised` have left the context.
    void take_compaction(const CompactionEntry& compaction, Position last_summarised) {
        keep_sightings_between(last_summarised + 1, SIZE_MAX);
        denials.erase(denials.begin(), denials.upper_bound(last_summarised));
        if (!compaction.folder.empty()) folder = compaction.folder;
        changed_files = ChangedFiles::from_lines(compaction.changed_files);
        project_note = compaction.project_note;
        project_note_position = 0;
        users_words = compaction.users_words;
        instructions_files = compaction.instructions_files;
        tokens_after_summary = compaction.tokens_after;
        tools_hash = compaction.tools_hash;
    }

    // The messages after `last_kept` have left the context.
    void forget_after(Position last_kept) {
        keep_sightings_between(0, last_kept);
        denials.erase(denials.upper_bound(last_kept), denials.end());
        if (project_note_position > last_kept) project_note.clear();
    }

    // All messages have left it, and the summary too.
    void forget_all_messages() {
        sightings.clear();
        denials.clear();
        project_note.clear();
        users_words.clear();
        instructions_files.clear();
        tokens_after_summary = 0;
    }

private:
    void keep_sightings_between(Position first, Position last) {
        for (auto noted = sightings.begin(); noted != sightings.end();) {
            const bool stays = noted->second.position >= first && noted->second.position <= last;
            noted = stays ? std::next(noted) : sightings.erase(noted);
        }
    }
};

}  // namespace mini_agent::detail
