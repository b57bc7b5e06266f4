// Entries as lines of a session file. docs/sessions.md describes the format.
#pragma once

#include "session/session.hpp"

namespace mini_agent::detail {

bool holds_message(const SessionEntry& entry);

// One entry for each tool result, then one for the rest. They have no ids yet.
std::vector<SessionEntry> entries_for(Message message);
SessionEntry meta_entry(Json data);

// Without a newline.
std::string encode_entry(const SessionEntry& entry);

struct DecodedEntry {
    SessionEntry entry;
    bool names_parent = false;  // if not, its parent is the entry before
    bool has_unreadable_part = false;
};

// Nothing if the line is no entry.
std::optional<DecodedEntry> decode_entry(std::string_view line);

// Whether a last line without a newline is what a crash leaves of an entry.
bool is_torn_entry(std::string_view line);

std::string preview(const SessionEntry& entry);

}  // namespace mini_agent::detail
