// The workspace on this machine.
#include <map>

#include "core/shared.hpp"
#include "os/replace.hpp"
#include "os/shell.hpp"
#include "workspace/command_environment.hpp"
#include "workspace/sandbox.hpp"
#include "workspace/wait_for_lock.hpp"
#include "workspace/workspace.hpp"

namespace mini_agent::detail {

// The one name of the file that a write to `path` would reach. Each link is followed, also one that leads
// nowhere yet, and ".." takes back a folder that does not exist.
static fs::path real_name(const fs::path& path, int& links_left) {
    if (std::optional<fs::path> real = real_path(path)) return std::move(*real);
    if (path.native().size() >= 4096) return path;
    // The root is no link, and mingw would take it for the parent of \\server.
    const bool has_parent = path.parent_path().has_relative_path();
    if (!has_parent && !path.has_filename()) return path;
    fs::path folder = has_parent ? real_name(path.parent_path(), links_left) : path.parent_path();
    const bool goes_up = path.filename() == ".." && folder.is_absolute();
    if (goes_up) return folder.parent_path();
    if (has_parent && path.filename() == ".") return folder;  // the dot of \\.\pipe is no step

    fs::path name = has_parent ? folder / path.filename() : path;
    const Result<std::string> target = guarded([&] { return read_link(name); });
    if (target && --links_left >= 0) return real_name(resolve(folder, to_path(*target)), links_left);
    return real_path(name).value_or(name);
}

static fs::path real_name(const fs::path& path) {
    int links_left = 40;
    return real_name(path, links_left);
}

enum class FileUse { look, write, remove };

class LocalWorkspace final : public Workspace, public std::enable_shared_from_this<LocalWorkspace> {
public:
    LocalWorkspace(fs::path directory, WorkspaceOptions options)
        : given_(std::move(directory)), options_(std::move(options)) {
        if (given_.is_relative()) find_folder();
        if (options_.sandbox) sandbox_.emplace(*options_.sandbox);
    }

    Result<std::uint64_t> read(const std::string& path, const Take& take,
                               const CancelToken& /*cancel*/) override {
        return at(path, [&](const Location& where) {
            File file(where);
            while (true) {
                const std::string piece = file.read(chunk_size);
                const bool wants_more = !piece.empty() && take(piece);
                if (!wants_more || piece.size() < chunk_size) break;
            }
            return file.position < chunk_size ? file.position : file.size();
        });
    }

    Result<> write(const std::string& path, std::string_view bytes, const CancelToken& /*cancel*/) override {
        const auto replace = [&](const Location& where) {
            if (is_missing(where.name.parent_path())) keep_old_folder_gone(to_path(path));
            const std::optional<Found> found = take_found(path);
            replace_file(where, bytes, {found ? &*found : nullptr});
        };
        return at(path, replace, FileUse::write);
    }

    Result<> remove(const std::string& path, const CancelToken& /*cancel*/) override {
        return at(path, remove_file, FileUse::remove);
    }

    Result<Strings> list(const std::string& path, const CancelToken& /*cancel*/) override {
        return at(path, [](const Location& where) { return list_directory(where, 100000); });
    }

    Result<CommandEnd> run(const std::string& text, Millis timeout, const Output& output,
                           const CancelToken& cancel) override {
        return guarded([&] {
            CommandEnd end;
            Command command{options_.launcher, find_folder(),
                            options_.environment ? *options_.environment : unattended_environment()};
            add_shell_call(command, shell(), text);
            // Without its folder no command could start, not even the one that would make it again.
            std::error_code error;
            if (has_run_ && fs::create_directory(command.directory, error))
                end.remarks = "[The working directory had been removed, and was made again, empty]\n";
            if (sandbox_) sandbox_->confine(command);
            auto process = std::make_unique<Process>(std::move(command));
            has_run_ = true;

            const Clock::time_point deadline = deadline_after(timeout);
            while (!end.was_stopped &&
                   !process->wait(std::min(deadline, deadline_after(Millis(100))), cancel, output)) {
                output(0, {});
                end.was_stopped = cancel.cancelled() || Clock::now() >= deadline;
            }
            if (end.was_stopped) {
                for (const int pid : process->terminate(Millis(500), cancel, output))
                    end.remarks +=
                        concat("Process ", pid, " is another user's and cannot be ended, so it still runs\n");
            }
            end.exit_code = process->status().code;
            if (const int signal = process->status().signal; signal != 0 && !end.was_stopped)
                end.remarks += concat("Ended by signal ", signal, " (", signal_name(signal), ")\n");
            if (!end.was_stopped) end.remarks += keep_jobs_of(std::move(process), text, cancel);
            return end;
        });
    }

    std::string folder() override { return to_text(find_folder()); }
    bool is_local() override { return true; }
    std::string shell() override { return options_.shell; }
    bool is_temporary(const std::string& path) override {
        return sandbox_ && sandbox_->is_temporary(to_path(path));
    }
    Strings end_jobs() override { return jobs_.end_all(); }

    std::optional<Sandbox> sandbox() override {
        if (!sandbox_) return std::nullopt;
        return sandbox_->settings();
    }

    std::string resolve(const std::string& path) override {
        const fs::path joined = detail::resolve(find_folder(), to_path(path));
        if (options_.confined) {
            // A way that leads out stays as it is, to be refused, even if it would lead back in.
            const Result<> reached = at(to_text(joined), [](const Location&) {});
            if (!reached && reached.error().kind != ErrorKind::not_found) return to_text(joined);
        }
        return to_text(real_name(joined));
    }

    // Other programs take no lock, so this also notes the file's status. write() then fails if that is
    // another, and so makes a new file only if there is still none.
    Result<std::shared_ptr<void>> lock(const std::string& path, const CancelToken& cancel) override {
        return guarded([&]() -> std::shared_ptr<void> {
            const auto held = new_shared<HeldLock>(*this, path);
            held->among_threads = value_or_fail(Workspace::lock(path, cancel));
            Found found;
            const Result<> locked = at(path, [&](const Location& where) {
                wait_for_lock(path, cancel, [&] {
                    held->among_processes = try_lock_for_change(where);
                    return held->among_processes.has_value();
                });
                found = entry_status(where);
            });
            // Whatever is wrong with the path itself, the read that follows says it better.
            const bool gave_up = !locked && (locked.error().kind == ErrorKind::busy || cancel.cancelled());
            if (gave_up) throw Failure(locked.error());
            const std::lock_guard guard(mutex_);
            found_[held->key] = found;
            return held;
        });
    }

    // An open folder can be found again after it is renamed.
    std::shared_ptr<void> hold() override {
        if (given_.is_relative()) return nullptr;
        const fs::path here = find_folder();
        const std::lock_guard lock(mutex_);
        std::shared_ptr<Handle> held = held_.lock();
        if (!held) held = new_shared<Handle>(open_folder(here));
        held_ = held;
        return {held.get(), [self = shared_from_this(), held](void* /*same*/) {
                    const std::lock_guard last_look(self->mutex_);
                    self->moved_ = path_of(*held);
                }};
    }

private:
    using LockKey = std::pair<std::thread::id, std::string>;  // the holder and the path

    struct HeldLock {
        HeldLock(LocalWorkspace& of, const std::string& path)
            : owner(of), key(std::this_thread::get_id(), path) {}
        ~HeldLock() {
            const std::lock_guard guard(owner.mutex_);
            owner.found_.erase(key);
        }

        LocalWorkspace& owner;
        const LockKey key;
        std::shared_ptr<void> among_threads;
        std::optional<Handle> among_processes;
    };

    // Returns a line for the model if the command has left a job that will end with us.
    std::string keep_jobs_of(std::unique_ptr<Process> process, const std::string& text,
                             const CancelToken& cancel) {
        // A job that redirects its output has ours until it has done that.
        process->drain(deadline_after(Millis(100)), cancel, nullptr);
        if (!process->pipes_open()) return "";
        jobs_.adopt(std::move(process), text);
        const char* example =
            kind_of_shell(shell()) == ShellKind::posix ? ", as in `(cd dir && server) >log 2>&1 &`" : "";
        return concat(
            "[A background job of this command will be ended when the agent exits or pauses. To keep one "
            "running, redirect both output streams of the whole job",
            example, "]\n");
    }

    // What lock() has found, if this thread holds the lock and has not yet written.
    std::optional<Found> take_found(const std::string& path) {
        const std::lock_guard guard(mutex_);
        const auto node = found_.extract({std::this_thread::get_id(), path});
        if (!node) return std::nullopt;
        return std::make_optional<Found>(node.mapped());
    }

    // Whatever has the folder's name is the folder. If nothing has, it is followed to where it has been
    // moved.
    fs::path find_folder() {
        const std::lock_guard lock(mutex_);
        if (given_.is_relative()) {
            const std::optional<FileId> here = file_id(".");
            // The host may have changed its working directory.
            if (std::error_code gone; here != working_directory_ && !fs::current_path(gone).empty())
                name_ = real_name(absolute_path(given_.empty() ? "." : given_));
            working_directory_ = here;
        }
        if (given_.empty() && file_id(name_)) return name_;
        if (std::optional<fs::path> real = real_path(name_)) return std::move(*real);
        // A process may be in a folder that it cannot reach by name.
        if (given_.is_relative()) return is_missing(name_) ? real_path(given_).value_or(name_) : given_ / ".";
        if (const std::shared_ptr<Handle> held = held_.lock()) moved_ = path_of(*held);
        return !moved_.empty() && file_id(moved_) ? moved_ : name_;
    }

    // A write that made it again would take all later work there.
    void keep_old_folder_gone(const fs::path& path) {
        const fs::path here = find_folder();
        const std::lock_guard lock(mutex_);
        if (here != name_ && is_missing(name_) && starts_with(to_text(path), to_text(real_name(name_) / "")))
            fail(ErrorKind::file, "Cannot write ", to_text(path), ": the working folder is now ",
                 to_text(here));
    }

    Location locate(const fs::path& path, FileUse purpose) {
        const bool make_folders = purpose == FileUse::write;
        if (options_.confined) return locate_beneath(find_folder(), path, make_folders);
        if (sandbox_ && purpose != FileUse::look) return sandbox_->locate(path, find_folder(), make_folders);
        return path;
    }

    template <class F>
    auto at(const std::string& path, F work, FileUse purpose = FileUse::look)
        -> Result<decltype(work(std::declval<Location>()))> {
        try {
            const Location where = locate(to_path(path), purpose);
            if constexpr (std::is_void_v<decltype(work(where))>) {
                work(where);
                return {};
            } else {
                return work(where);
            }
        } catch (Failure& failure) {
            if (failure.is_missing) failure.error.kind = ErrorKind::not_found;
            return failure.error;
        }
    }

    const fs::path given_;
    const WorkspaceOptions options_;
    std::mutex mutex_;  // for the next five
    std::map<LockKey, Found> found_;
    fs::path name_ = given_;
    fs::path moved_;
    std::optional<FileId> working_directory_;
    std::weak_ptr<Handle> held_;
    std::atomic<bool> has_run_{false};
    std::optional<SandboxPlaces> sandbox_;
    BackgroundJobs jobs_;  // last, so that they end before their TMPDIR is removed
};

}  // namespace mini_agent::detail

namespace mini_agent {

std::shared_ptr<Workspace> local_workspace(Path directory, WorkspaceOptions options) {
    if (options.shell.empty()) options.shell = detail::default_shell();
    return detail::new_shared<detail::LocalWorkspace>(std::move(directory), std::move(options));
}

}  // namespace mini_agent
