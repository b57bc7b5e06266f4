// Where the built-in tools work. A workspace only moves bytes. Paging, matching, line endings, hints, diffs
// and bounds are in the tools, so every workspace gets them.
#pragma once

#include <functional>

#include "os/cancel.hpp"
#include "os/path.hpp"

namespace mini_agent {

struct CommandEnd {
    std::int64_t exit_code = 0;  // -1 if it is unknown
    bool was_stopped = false;    // by the timeout or the token
    std::string remarks{};       // whole lines for the model
};

// Commands and the file tools may read anything, but change only what is in the working folder, in a private
// TMPDIR and in `writable`. Commands can signal only what they have started themselves. It needs Linux 6.12,
// and docs/sandbox.md says what it does not stop. Where it cannot be enforced, runs and commands fail.
struct Sandbox {
    std::vector<Path> writable{};  // further folders or files, which must exist
    bool network = false;          // without it, not even this machine can be reached
};

// Override what you care about. The rest goes to the workspace that this one wraps, or without one fails. It
// is called on the threads of all agents that share the tools. Each path comes from resolve(). For a file or
// folder that does not exist, return ErrorKind::not_found. The callbacks throw nothing.
class Workspace {
public:
    explicit Workspace(std::shared_ptr<Workspace> inner = nullptr);
    virtual ~Workspace() = default;

    using Take = std::function<bool(std::string_view bytes)>;
    // Passes on the file in pieces of any size while `take` returns true, and returns its whole size.
    virtual Result<std::uint64_t> read(const std::string& path, const Take& take, const CancelToken& cancel) {
        return inner_ ? inner_->read(path, take, cancel) : cannot("read files");
    }
    // Replaces the file whole or not at all, and makes missing folders.
    virtual Result<> write(const std::string& path, std::string_view bytes, const CancelToken& cancel) {
        return inner_ ? inner_->write(path, bytes, cancel) : cannot("write files");
    }
    // Only undo removes a file.
    virtual Result<> remove(const std::string& path, const CancelToken& cancel) {
        return inner_ ? inner_->remove(path, cancel) : cannot("remove files");
    }
    // Gives up to 100,000 sorted names, with "/" after those of folders.
    virtual Result<std::vector<std::string>> list(const std::string& path, const CancelToken& cancel) {
        return inner_ ? inner_->list(path, cancel) : cannot("list folders");
    }

    // Takes standard output (0) or standard error (1). Call it without bytes now and then, to flush progress.
    using Output = std::function<void(std::size_t stream, std::string_view bytes)>;
    // Runs the command in folder(), until the timeout, if that is not 0, or until the token is cancelled.
    virtual Result<CommandEnd> run(const std::string& command, std::chrono::milliseconds timeout,
                                   const Output& output, const CancelToken& cancel) {
        return inner_ ? inner_->run(command, timeout, output, cancel) : cannot("run commands");
    }

    // The absolute name of the working folder.
    virtual std::string folder() { return inner_ ? inner_->folder() : "/"; }
    // The one absolute name of what the model calls `path`. Our local workspace follows links.
    virtual std::string resolve(const std::string& path);
    // The program that takes the commands, which the model is told.
    virtual std::string shell() { return inner_ ? inner_->shell() : "bash"; }
    // Whether its paths are those of this machine. Only then can undo cover commands, as the folder is
    // scanned on the disk. One that wraps ours is local unless it gives the folder another name.
    virtual bool is_local() { return inner_ && inner_->is_local() && folder() == inner_->folder(); }
    // What its commands and writes are held to, which the model is told.
    virtual std::optional<Sandbox> sandbox() { return inner_ ? inner_->sandbox() : std::nullopt; }
    // Whether the file goes when the workspace does, as in a sandbox's TMPDIR. Undo leaves such a file alone.
    virtual bool is_temporary(const std::string& path) { return inner_ && inner_->is_temporary(path); }
    // Whether the last read() of the path gave other text than the disk has, as from an editor's unsaved
    // buffer. A write may then replace both, so the journal keeps both.
    virtual bool is_unsaved(const std::string& path) { return inner_ && inner_->is_unsaved(path); }
    // Ends the background jobs that would end with the workspace, and returns the commands that started them.
    virtual std::vector<std::string> end_jobs() {
        return inner_ ? inner_->end_jobs() : std::vector<std::string>();
    }
    // A run keeps what this returns until it ends.
    virtual std::shared_ptr<void> hold() { return inner_ ? inner_->hold() : nullptr; }
    // Keeps other agents from changing the file while the returned value lives. write and edit hold it from
    // their read to their write. Without a workspace to wrap, it holds between the threads that share this
    // one. That of our local workspace also holds between processes.
    virtual Result<std::shared_ptr<void>> lock(const std::string& path, const CancelToken& cancel);

private:
    static Error cannot(const std::string& what) {
        return {ErrorKind::file, "This workspace cannot " + what};
    }

    struct LockedPaths;
    std::shared_ptr<Workspace> inner_;
    std::shared_ptr<LockedPaths> locked_;
};

struct WorkspaceOptions {
    // No path or symbolic link leads the file tools out of the folder. To confine commands, use `sandbox`.
    bool confined = false;
    // These are as in BashOptions.
    std::optional<std::vector<std::string>> environment{};
    std::vector<std::string> launcher{};
    std::string shell{};
    std::optional<Sandbox> sandbox{};
};

// The files and the shell of this machine, in `directory`, or in the process's own if that is empty. When it
// is destroyed, it ends the background jobs that still hold its pipes.
std::shared_ptr<Workspace> local_workspace(Path directory = {}, WorkspaceOptions options = {});

}  // namespace mini_agent
