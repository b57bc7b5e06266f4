// Where a built-in tool works, and how it finds a path there.
#pragma once

#include <memory>

#include "core/failure.hpp"
#include "core/text.hpp"
#include "os/file.hpp"

namespace mini_agent::detail {

// Copies share what they know. Safe from any thread.
class Workspace {
public:
    explicit Workspace(fs::path directory, bool confined = false);

    // The directory as it was given, unless that is relative to a folder which another has since replaced. A
    // process stays in the old folder, so then this is the full name, which leads to the new one.
    fs::path directory() const;
    Location locate(const std::string& path, bool make_folders = false) const;

    // If `path` begins with a name that only a shell expands, such as ~, a sentence with the full path. Else
    // "".
    std::string unexpanded_hint(const std::string& path) const;
    // Sentences on what there is in place of the missing `path`, each after ". ".
    std::string what_is_near(const std::string& path) const;

    // Calls `open` with the location of `path`. If that is missing, the failure says what there is instead.
    template <class F>
    auto open_existing(const std::string& path, F open) const {
        try {
            return open(locate(path));
        } catch (Failure& failure) {
            if (failure.is_missing) failure.error.message += what_is_near(path);
            throw;
        }
    }

private:
    struct Seen;

    fs::path directory_;
    bool confined_;
    std::shared_ptr<Seen> seen_;  // null for an absolute directory
};

}  // namespace mini_agent::detail
