// What is at a path, and how the journal writes that down. docs/formats.md has the format.
#pragma once

#include <charconv>

#include "files/names.hpp"
#include "os/entry.hpp"

namespace mini_agent::detail {

struct FileState {
    // `uncopied` is something that is there, but that the journal cannot put back.
    enum class Kind { absent, file, link, folder, uncopied };

    Kind kind = Kind::absent;
    // For a file, the hash of its version. For a link, its target. For what is uncopied, a mark that changes
    // when that does.
    std::string content{};
    std::optional<unsigned> mode{};  // unknown for a file that is new, or not on this machine
    std::string inode{};             // set only for a file with hard links

    bool is_absent() const { return kind == Kind::absent; }
    bool is_file() const { return kind == Kind::file; }
    bool is_folder() const { return kind == Kind::folder; }
    bool is_uncopied() const { return kind == Kind::uncopied; }
};

inline bool is_same(const FileState& a, const FileState& b) {
    const bool modes_differ = a.mode && b.mode && *a.mode != *b.mode;
    return a.kind == b.kind && a.content == b.content && !modes_differ;
}

inline FileState uncopied(std::string mark) { return {FileState::Kind::uncopied, std::move(mark)}; }

inline FileState uncopied_file(const EntryStatus& status) {
    return uncopied(concat(status.size, "-", status.modified));
}

// A file's state still lacks its hash.
inline FileState state_from_status(const EntryStatus& status, const fs::path& path) {
    switch (status.kind) {
        case EntryStatus::Kind::file:
            return {FileState::Kind::file, "", status.mode, status.has_hard_links ? id_text(status.id) : ""};
        case EntryStatus::Kind::folder: return {FileState::Kind::folder, "", status.mode};
        case EntryStatus::Kind::link: return {FileState::Kind::link, read_link(path)};
        default: return uncopied("special");
    }
}

// A name is any bytes, so those that would break a line of fields are written as % and two hex digits.
inline std::string escape_field(std::string_view text) {
    std::string field;
    field.reserve(text.size());
    for (const char c : text) {
        if (c != '%' && !is_control(c)) {
            field += c;
            continue;
        }
        field += '%';
        field += "0123456789abcdef"[c / 16];
        field += "0123456789abcdef"[c % 16];
    }
    return field;
}

inline std::string unescape_field(std::string_view field) {
    std::string text;
    for (std::size_t at = field.find('%'); at != npos; at = field.find('%')) {
        int byte = 0;
        const bool is_escape = at + 3 <= field.size() && parse_int(field.substr(at + 1, 2), byte, 16);
        if (!is_escape) break;
        text.append(field.substr(0, at)).push_back(static_cast<char>(byte));
        field.remove_prefix(at + 3);
    }
    return text.append(field);
}

static std::string mode_text(const std::optional<unsigned>& mode) {
    if (!mode) return "";
    char digits[16];
    return {digits, std::to_chars(digits, digits + sizeof digits, *mode, 8).ptr};
}

inline std::string state_to_field(const FileState& state) {
    switch (state.kind) {
        case FileState::Kind::file:
            return concat("file:", mode_text(state.mode), ":", state.content, ":", state.inode);
        case FileState::Kind::link: return "link:" + escape_field(state.content);
        case FileState::Kind::folder: return "folder:" + mode_text(state.mode);
        case FileState::Kind::uncopied: return "uncopied:" + escape_field(state.content);
        default: return "absent";
    }
}

// Nothing if the field is no state.
inline std::optional<FileState> state_from_field(std::string_view field) {
    const std::vector<std::string_view> parts = split(field, ":");
    const std::string_view kind = parts[0];
    if (kind == "absent") return FileState();
    if (parts.size() < 2) return std::nullopt;
    const std::string_view rest = field.substr(kind.size() + 1);
    if (kind == "link") return FileState{FileState::Kind::link, unescape_field(rest)};
    if (kind == "uncopied") return uncopied(unescape_field(rest));

    std::optional<unsigned> mode;
    if (int number = 0; parse_int(parts[1], number, 8)) mode = static_cast<unsigned>(number);
    if (kind == "folder") return FileState{FileState::Kind::folder, "", mode};
    // The hash names a file of the journal, so it must not be a path.
    const bool is_file =
        kind == "file" && parts.size() == 4 && !parts[2].empty() && all_of(parts[2], is_name_char);
    if (!is_file) return std::nullopt;
    return FileState{FileState::Kind::file, std::string(parts[2]), mode, std::string(parts[3])};
}

}  // namespace mini_agent::detail
