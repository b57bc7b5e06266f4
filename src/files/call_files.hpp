// What the built-in tools share with the run during one call. It comes with the ToolContext, so it reaches a
// tool under any name and in any wrapper.
#pragma once

#include <mutex>

#include "files/knowledge.hpp"
#include "files/recorder.hpp"

namespace mini_agent::detail {

// A sighting counts only if the model gets the text that it rests on: in the result, or for the model's own
// text in its call. A wrapper or a hook may come between the tool and the model.
struct ClaimedSighting {
    Sighting sighting;
    std::string text;
    bool needs_image = false;
};

// All members are safe from any thread. After close(), the tools behave as if they had no context.
class CallFiles {
public:
    // Gives the sightings of a file that the model had when it made the call. Null turns the guard off.
    using Recall = std::function<Sightings(const std::string& path)>;

    // Gives the run's recorder, which is made at its first use. Null if undo is off.
    using FindRecorder = std::function<Recorder&()>;

    CallFiles(Recall recall, FindRecorder recorder)
        : recall_(std::move(recall)), recorder_(std::move(recorder)) {}

    // A path is resolved once, so that the preview, the guard and the write all reach the same file.
    std::string resolve(Workspace& workspace, const std::string& given) {
        const std::lock_guard lock(mutex_);
        std::string& path = paths_[{&workspace, given}];
        if (path.empty() || is_closed_) path = workspace.resolve(given);
        return path;
    }

    // For a new look at where the call would lead.
    void forget_paths() {
        const std::lock_guard lock(mutex_);
        paths_.clear();
    }

    // Nothing if the guard is off.
    std::optional<Sightings> recall(const std::string& path) {
        const std::lock_guard lock(mutex_);
        if (!recall_) return std::nullopt;
        return recall_(mend_utf8(path));
    }

    void claim(ClaimedSighting claim) {
        const std::lock_guard lock(mutex_);
        claim.sighting.path = mend_utf8(std::move(claim.sighting.path));
        report_.claims.push_back(std::move(claim));
    }

    bool is_recording() {
        const std::lock_guard lock(mutex_);
        return recorder_ != nullptr;
    }

    // Writes the file, after the journal has a copy of `old`, which is null for a new one.
    Result<> write(Workspace& workspace, const std::string& path, const std::string* old,
                   std::string_view bytes, const CancelToken& cancel) {
        const std::lock_guard lock(mutex_);
        if (workspace.is_temporary(path)) return workspace.write(path, bytes, cancel);
        if (recorder_) {
            const Result<> recorded =
                guarded([&] { recorder_().begin_write(workspace, path, old, bytes, cancel); });
            if (!recorded) fail_if_cancelled(cancel);
            if (!recorded)
                fail(ErrorKind::file,
                     "Nothing was written, as no copy can be kept for undo: ", recorded.error().message);
        }
        // If a workspace of the host's throws, nobody knows whether it has written.
        const Result<Result<>> returned = guarded([&] { return workspace.write(path, bytes, cancel); });
        if (recorder_)
            recorder_().end_write(returned ? outcome_of(*returned) : WriteOutcome::unknown, cancel);
        Result<> written = value_or_fail(returned);
        if (written) report_.changed.push_back(mend_utf8(name_in_folder(path, workspace.folder())));
        return written;
    }

    struct Report {
        std::vector<ClaimedSighting> claims;
        Strings changed;  // the names of the files that write and edit have changed
    };

    Report close() {
        const std::lock_guard lock(mutex_);
        is_closed_ = true;
        recall_ = nullptr;
        recorder_ = nullptr;
        return std::move(report_);
    }

private:
    static WriteOutcome outcome_of(const Result<>& written) {
        if (written) return WriteOutcome::done;
        return written.error().kind == ErrorKind::aborted ? WriteOutcome::unknown : WriteOutcome::failed;
    }

    std::recursive_mutex mutex_;  // a workspace of the host's may call a tool
    Recall recall_;
    FindRecorder recorder_;
    std::map<std::pair<const Workspace*, std::string>, std::string> paths_;
    Report report_;
    bool is_closed_ = false;
};

}  // namespace mini_agent::detail
