// What the built-in tools share with the run during one call. It comes with the ToolContext, so it reaches a
// tool under any name and in any wrapper.
#pragma once

#include <mutex>

#include "files/knowledge.hpp"
#include "files/names.hpp"
#include "workspace/workspace.hpp"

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

    explicit CallFiles(Recall recall) : recall_(std::move(recall)) {}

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

    void note_change(Workspace& workspace, const std::string& path) {
        const std::lock_guard lock(mutex_);
        report_.changed.push_back(mend_utf8(name_in_folder(path, workspace.folder())));
    }

    struct Report {
        std::vector<ClaimedSighting> claims;
        Strings changed;  // the names of the files that write and edit have changed
    };

    Report close() {
        const std::lock_guard lock(mutex_);
        is_closed_ = true;
        recall_ = nullptr;
        return std::move(report_);
    }

private:
    std::recursive_mutex mutex_;  // a workspace of the host's may call a tool
    Recall recall_;
    std::map<std::pair<const Workspace*, std::string>, std::string> paths_;
    Report report_;
    bool is_closed_ = false;
};

}  // namespace mini_agent::detail
