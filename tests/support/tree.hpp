// A folder's whole content, for comparing.
#pragma once

#include <map>
#include <set>
#include <sstream>

#include "support.hpp"

// For each name, the kind of entry with its mode, and its content or target.
using FolderTree = std::map<std::string, std::string>;

inline FolderTree tree_of(const fs::path& folder) {
    FolderTree tree;
    for (auto entry = fs::recursive_directory_iterator(folder); entry != decltype(entry)(); ++entry) {
        if (entry->path().filename() == ".git") {
            entry.disable_recursion_pending();
            continue;
        }
        const fs::file_status status = entry->symlink_status();
        std::ostringstream text;
        text << std::oct << static_cast<unsigned>(status.permissions());
        if (fs::is_symlink(status)) text << " link to " << fs::read_symlink(entry->path()).u8string();
        if (fs::is_directory(status)) text << " folder";
        if (fs::is_regular_file(status)) text << " file: " << read_file(entry->path());
        tree[entry->path().lexically_relative(folder).generic_u8string()] = text.str();
    }
    return tree;
}

inline std::string entry_in(const FolderTree& tree, const std::string& name) {
    return tree.count(name) != 0 ? tree.at(name) : "absent";
}

inline Strings names_that_differ(const FolderTree& a, const FolderTree& b) {
    std::set<std::string> names;
    for (const FolderTree* tree : {&a, &b}) {
        for (const auto& [name, entry] : *tree) {
            if (entry_in(a, name) != entry_in(b, name)) names.insert(name);
        }
    }
    return {names.begin(), names.end()};
}
