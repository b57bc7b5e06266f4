// The places that a sandbox lets commands and the file tools change.
#pragma once

#include <mutex>

#include "os/confinement.hpp"
#include "os/entry.hpp"
#include "os/environment.hpp"
#include "os/process.hpp"
#include "workspace/workspace.hpp"

namespace mini_agent::detail {

// Both names have their links followed.
inline bool lies_in(const fs::path& path, const fs::path& folder) {
    const fs::path way = path.lexically_relative(folder);
    return !way.empty() && *way.begin() != "..";
}

// Safe from any thread.
class SandboxPlaces {
public:
    // Links are followed now. A command could later make one lead anywhere.
    explicit SandboxPlaces(Sandbox given) : settings_(std::move(given)) {
        for (Path& path : settings_.writable) path = real_path(path).value_or(path);
    }
    SandboxPlaces(const SandboxPlaces&) = delete;
    SandboxPlaces& operator=(const SandboxPlaces&) = delete;
    ~SandboxPlaces() {
        std::error_code ignored;
        if (!temporary_.empty() && !owner_.is_other_process()) fs::remove_all(temporary_, ignored);
    }

    const Sandbox& settings() const { return settings_; }

    bool is_temporary(const fs::path& path) {
        const std::lock_guard lock(mutex_);
        return !temporary_.empty() && lies_in(path, temporary_);
    }

    void confine(Command& command) {
        const fs::path temporary = temporary_folder();
        remove_where(command.environment,
                     [](const std::string& variable) { return variable_name(variable) == "TMPDIR"; });
        command.environment.push_back("TMPDIR=" + to_text(temporary));
        command.confinement = {places(command.directory), settings_.network};
        for (const fs::path& path : settings_.writable) {
            if (real_path(path) != path)
                reject("The writable ", to_text(path), " is gone, or has become a link");
        }
    }

    // The way to a file that is to be changed. No link that a command swaps in leads it out of the sandbox.
    Location locate(const fs::path& path, const fs::path& working_folder, bool make_folders) {
        for (const fs::path& place : places(working_folder)) {
            if (!lies_in(path, place)) continue;
            return locate_beneath(path == place ? place.parent_path() : place, path, make_folders);
        }
        fail(ErrorKind::file, "The sandbox allows no change of ", to_text(path),
             ". Do not look for a way round that: if the task needs it, ask the user");
    }

private:
    std::vector<fs::path> places(const fs::path& working_folder) {
        std::vector<fs::path> all = {working_folder, temporary_folder()};
        all.insert(all.end(), settings_.writable.begin(), settings_.writable.end());
        return all;
    }

    // It is made at its first use, and again if it has been cleaned away.
    fs::path temporary_folder() {
        const std::lock_guard lock(mutex_);
        if (!temporary_.empty() && !is_missing(temporary_)) return temporary_;
        const fs::path made = temporary_directory() / concat("mini_agent-", random_id());
        if (!make_private_directories(made)) fail(ErrorKind::file, to_text(made), " exists already");
        temporary_ = real_path(made).value_or(made);
        return temporary_;
    }

    Sandbox settings_;
    Owner owner_;
    std::mutex mutex_;
    fs::path temporary_;
};

}  // namespace mini_agent::detail
