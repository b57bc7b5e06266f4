// Helping a model that has named a file which does not exist.
#include <map>

#include "tools/builtin/workspace.hpp"

namespace mini_agent::detail {

// How much two names share at their starts and their ends. It is counted again with one mark for each run of
// bytes beyond ASCII, as those have forms that look the same.
static std::ptrdiff_t resemblance(std::string_view one, std::string_view other) {
    std::string a = to_lower(one.substr(0, one.find('/'))), b = to_lower(other);
    const auto shared = [&] {
        return (std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin()) +
               (std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin());
    };
    const std::ptrdiff_t exactly = shared();
    for (std::string* name : {&a, &b}) {
        std::replace_if(name->begin(), name->end(), std::not_fn(is_ascii), '/');
        name->erase(std::unique(name->begin(), name->end()), name->end());
    }
    return exactly + shared();
}

std::string Workspace::what_is_near(const std::string& path) const {
    if (const std::string hint = unexpanded_hint(path); !hint.empty()) return ". " + hint;
    // A model that does not know where it is makes up a folder, such as /repo.
    for (std::size_t slash = path.find('/'); to_path(path).has_root_directory() && slash < 4096;
         slash = path.find('/', slash + 1)) {
        const std::string rest = path.substr(slash + 1);
        if (rest.empty() || rest[0] == '/' || confined_ || !file_id(directory() / to_path(rest))) continue;
        return ". The working directory has " + rest + ", so try that as the path";
    }
    for (fs::path missing = to_path(path);; missing = missing.parent_path()) {
        const fs::path folder = missing.parent_path();
        const std::string name = folder.empty() ? "." : to_text(folder);
        if (const auto names = guarded([&] { return list_directory(locate(name), 20000); })) {
            std::multimap<std::ptrdiff_t, std::string, std::greater<>> ranked;
            for (const std::string& entry : *names)
                ranked.emplace(resemblance(entry, to_text(missing.filename())), entry);
            std::string text;
            auto entry = ranked.begin();
            for (int shown = 0; entry != ranked.end() && shown < 20; ++shown, ++entry)
                text += (shown == 0 ? " holds, the most similar first: " : ", ") + entry->second;
            return ". The folder " + name + (text.empty() ? " is empty" : mend_utf8(text)) +
                   (entry == ranked.end() ? "" : ", ...");
        }
        if (folder == folder.parent_path()) return "";
    }
}

}  // namespace mini_agent::detail
