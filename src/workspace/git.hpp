#pragma once

#include <filesystem>
#include <string>

#include "core/failure.hpp"
#include "core/text.hpp"
#include "os/cancel.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "workspace/command_environment.hpp"

namespace mini_agent::detail {

struct GitBounds {
    Millis time = std::chrono::seconds(2);
    std::size_t output = chunk_size;
};

// The start of git's output. Fails unless it exits in time, with a status up to `worst`.
inline std::string run_git(const fs::path& directory, const Strings& arguments, int worst,
                           const CancelToken& cancel, GitBounds bounds = {}) {
    Command command{{"git", "--no-optional-locks", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null",
                     "-c", "color.status=never", "-c", "core.quotePath=false"},
                    directory,
                    // A partial clone would fetch what it lacks, through commands that it names.
                    {"GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1"}};
    command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
    for (std::string& variable : command_environment()) {
        if (!starts_with(variable_name(variable), "GIT_")) command.environment.push_back(std::move(variable));
    }
    std::string output;
    Process git(std::move(command));
    const bool exited =
        git.wait(deadline_after(bounds.time), cancel, [&](std::size_t stream, std::string_view bytes) {
            if (stream == 0 && output.size() < bounds.output) output += bytes;
        });
    if (!exited || git.status().code < 0 || git.status().code > worst) fail(ErrorKind::other, "git failed");
    return output;
}

// To compare a file with the index, git passes it through the filters of the configuration, so each is
// emptied.
inline Strings filters_turned_off(const fs::path& directory, const CancelToken& cancel) {
    const std::string keys =
        run_git(directory, {"config", "--null", "--name-only", "--get-regexp", "^filter\\."}, 1, cancel);
    if (keys.size() >= chunk_size || contains(keys, "="))
        fail(ErrorKind::other, "a filter cannot be turned off");
    Strings arguments;
    for (const std::string_view key : split(keys, std::string_view("\0", 1))) {
        if (!key.empty()) arguments.insert(arguments.end(), {"-c", concat(key, "=")});
    }
    return arguments;
}

// The branch and short status, or "" if git is missing, fails or is slow. It runs no program that the
// repository names, and writes nothing.
inline std::string git_status(const fs::path& directory, const CancelToken& cancel) {
    Result<std::string> status = guarded([&] {
        Strings arguments = filters_turned_off(directory, cancel);
        // A submodule has a configuration of its own.
        arguments.insert(arguments.end(),
                         {"status", "--short", "--branch", "--no-renames", "--ignore-submodules=all"});
        return run_git(directory, arguments, 0, cancel);
    });
    if (!status)
        status = guarded([&] { return "## " + run_git(directory, {"branch", "--show-current"}, 0, cancel); });
    return status ? *status : "";
}

inline constexpr std::string_view no_branch = "HEAD (no branch)";

// The branch in the first line of git_status(), after its "## ". A name cannot hold a space or "..", and git
// may have put words before it, and its upstream after it.
inline std::string branch_in_status(std::string_view line) {
    if (starts_with(line, "HEAD (")) return std::string(no_branch);
    return std::string(split(line.substr(0, line.find("...")), " ").back());
}

// As branch_in_status() would give it, or "" if git fails. Unlike the status, it is quick in any repository.
inline std::string git_branch(const fs::path& directory, const CancelToken& cancel) {
    const Result<std::string> output = guarded([&] {
        return run_git(directory, {"symbolic-ref", "--quiet", "HEAD"}, 1, cancel);
    });
    if (!output) return "";
    const std::string_view prefix = "refs/heads/";
    if (!starts_with(*output, prefix)) return std::string(no_branch);
    return mend_utf8(std::string(trim(output->substr(prefix.size()))));
}

}  // namespace mini_agent::detail
