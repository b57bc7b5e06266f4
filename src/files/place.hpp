// Where an undo looks at files and changes them: in a workspace, or on the disk below it.
#pragma once

#include "files/journal.hpp"
#include "files/listing.hpp"
#include "files/recorder.hpp"
#include "os/replace.hpp"

namespace mini_agent::detail {

// How a path is reached. A workspace moves only the bytes of files, so all else needs the disk.
enum class Reach { workspace, disk, disk_through_hard_links };

class UndoPlace {
public:
    explicit UndoPlace(std::shared_ptr<Workspace> workspace)
        : base(base_of(*workspace)), is_local(workspace->is_local()), workspace_(std::move(workspace)) {}

    const BaseFolder base;
    const bool is_local;

    std::string path_of(const std::string& name) const {
        if (!is_local) return workspace_->resolve(name);
        return to_text(resolve(to_path(base.path), to_path(name)).make_preferred());
    }

    // Nothing also if the way there leads through a link or a file, or if this is another machine.
    std::optional<EntryStatus> status_of(const std::string& name) const {
        if (!is_local || is_blocked(name)) return std::nullopt;
        return entry_status(to_path(path_of(name)));
    }

    // If it is a file and `bytes` is not null, that gets its content.
    FileState look(const std::string& name, Reach reach, const CancelToken& cancel,
                   std::string* bytes = nullptr) const {
        fail_if_cancelled(cancel);
        if (is_local && is_blocked(name)) return {};
        const std::string path = path_of(name);
        const std::optional<EntryStatus> status = is_local ? entry_status(to_path(path)) : std::nullopt;
        FileState state = status ? state_from_status(*status, to_path(path)) : FileState();
        const bool is_read_here = reach != Reach::workspace;
        if (!state.is_file() && (status || is_read_here)) return state;
        if (status && status->size > max_version_size) return uncopied_file(*status);
        const bool leads_elsewhere = !is_local && with_slashes(path) != full_name(name);
        if (leads_elsewhere) return uncopied("link");

        Result<std::string> content = is_read_here ? read_from_disk(path) : read_from_workspace(path, cancel);
        fail_if_cancelled(cancel);
        if (!content && !is_read_here && content.error().kind == ErrorKind::not_found) return {};
        if (!content && is_read_here) return uncopied(unreadable_mark);
        if (!content) throw Failure(content.error());
        if (content->size() > max_version_size) return uncopied("growing");
        state.kind = FileState::Kind::file;
        state.content = Blake2b::hash(*content);
        if (bytes) *bytes = std::move(*content);
        return state;
    }

    // Keeps other agents from changing the file.
    std::shared_ptr<void> lock(const std::string& name, const CancelToken& cancel) const {
        return value_or_fail(workspace_->lock(path_of(name), cancel));
    }

    // Makes one change: it removes what is there, makes what is not, or changes the content or the mode.
    void change(const std::string& name, Reach reach, const FileState& now, const FileState& wanted,
                const Journal& journal, const CancelToken& cancel) const {
        const std::string path = path_of(name);
        if (is_local && is_blocked(name))
            fail(ErrorKind::conflict, "The way to ", mend_utf8(name), " now leads through a link or a file");
        if (reach == Reach::workspace) {
            value_or_fail(wanted.is_absent() ? workspace_->remove(path, cancel)
                                             : workspace_->write(path, content_of(wanted, journal), cancel));
        } else if (wanted.is_absent()) {
            remove_from_disk(to_path(path), now);
        } else {
            put_on_disk(to_path(path), reach, now, wanted, journal);
        }
    }

    // The name with its folder, whether or not anything is there.
    std::string full_name(const std::string& name) const {
        if (is_absolute_name(name)) return name;
        const std::string folder = with_slashes(base.path);
        return concat(folder, ends_with(folder, "/") ? "" : "/", name);
    }

private:
    // Whether one of the folders on the way to it is a link or a file now.
    bool is_blocked(const std::string& name) const {
        for (std::string above = parent_name(name); !above.empty(); above = parent_name(above)) {
            const auto status = guarded([&] { return entry_status(to_path(path_of(above))); });
            // It cannot be examined if a link further up goes round in a circle.
            if (status && *status && (*status)->kind != EntryStatus::Kind::folder) return true;
        }
        return false;
    }

    static Result<std::string> read_from_disk(const std::string& path) {
        return guarded([&] { return File(to_path(path)).read(max_version_size + 1); });
    }

    Result<std::string> read_from_workspace(const std::string& path, const CancelToken& cancel) const {
        std::string bytes;
        const auto take = [&](std::string_view piece) {
            return bytes.append(piece).size() <= max_version_size;
        };
        const Result<std::uint64_t> size = workspace_->read(path, take, cancel);
        if (!size) return size.error();
        return bytes;
    }

    static std::string content_of(const FileState& file, const Journal& journal) {
        std::optional<std::string> bytes = journal.load(file.content);
        if (!bytes) fail(ErrorKind::file, "The journal has lost the version ", file.content);
        return std::move(*bytes);
    }

    static void remove_from_disk(const fs::path& path, const FileState& now) {
        if (now.is_folder()) return remove_folder(path);
        if (guarded([&] { remove_file(path); })) return;
        // Windows removes no file that is read-only.
        const bool is_read_only = now.is_file() && now.mode == 0444U;
        if (is_read_only) set_mode(path, 0644);
        const Result<> removed = guarded([&] { remove_file(path); });
        if (!removed && is_read_only) set_mode(path, 0444);
        value_or_fail(removed);
    }

    static void put_on_disk(const fs::path& path, Reach reach, const FileState& now, const FileState& wanted,
                            const Journal& journal) {
        if (wanted.kind == FileState::Kind::link) {
            make_directories(path.parent_path());
            return make_link(path, wanted.content);
        }
        if (wanted.is_folder()) make_directories(path);
        const bool may_change_in_place = now.inode.empty() || reach == Reach::disk_through_hard_links;
        const bool only_mode_differs = now.is_file() && now.content == wanted.content && may_change_in_place;
        if (wanted.is_folder() || only_mode_differs) {
            if (wanted.mode) set_mode(path, *wanted.mode);
            return;
        }
        const Found nothing;
        replace_file(
            path, content_of(wanted, journal),
            {now.is_absent() ? &nothing : nullptr, wanted.mode, reach == Reach::disk_through_hard_links});
    }

    const std::shared_ptr<Workspace> workspace_;
};

}  // namespace mini_agent::detail
