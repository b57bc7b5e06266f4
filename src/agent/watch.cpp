// Running a call so that it can be undone.
#include "agent/delegation.hpp"
#include "agent/steps.hpp"

namespace mini_agent::detail {

Recorder& recorder_of(Run& caller) {
    Run& run = caller.outermost();
    Recording& recording = run.recording;
    if (recording.recorder) return *recording.recorder;
    const auto session_file = [&log = run.log] { return log.file_names().absolute; };
    auto recorder = std::make_unique<Recorder>(
        RecorderSettings{run.options.journal, run.workspaces(), session_file, !recording.began_in_this_run},
        run.cancel);
    // An undo finds the record through the session, even if the power fails in the middle of the call.
    run.log.append({meta_entry(JournalEntry{{recorder->id()}})});
    run.log.sync();
    recording.recorder = std::move(recorder);
    return *recording.recorder;
}

// Null if nothing is to be scanned around a call of this tool.
static Workspace* workspace_to_scan(Run& run, const Tool& tool) {
    if (!run.options.undo || tool.effects() != Effects::anything) return nullptr;
    Workspace* workspace = tool.workspace() ? tool.workspace().get() : run.workspace();
    if (!workspace) workspace = run.outermost().workspace();
    return workspace && workspace->is_local() ? workspace : nullptr;
}

// False if the folder is too large.
static bool begin_scan(Run& run, Workspace& workspace, const std::string& call_id) {
    const auto notice = [&](std::size_t files, std::uint64_t bytes) {
        const bool takes_a_while = files >= 1000 || bytes >= std::uint64_t{32} << 20;
        if (takes_a_while)
            run.tell(Backup{call_id, static_cast<std::int64_t>(files), static_cast<std::int64_t>(bytes)});
    };
    Recording& recording = run.outermost().recording;
    MINI_AGENT_DETAIL_ASSERT(!recording.scanned);
    if (recorder_of(run).begin_scan(workspace, notice, run.cancel)) {
        recording.scanned = &workspace;
        return true;
    }
    if (std::exchange(run.outermost().carryover.experience.has_warned_of_size, true)) return false;
    const JournalOptions& bounds = run.options.journal;
    run.tell(
        Warning{concat("Commands cannot be undone in ", mend_utf8(workspace.folder()), ", as it has over ",
                       bounds.max_project_files, " files or ", bounds.max_project_size >> 20,
                       " MiB that git does not ignore. What write and edit change can still be undone")});
    return false;
}

// Does nothing if no scan has begun.
static void end_scan(Run& run) {
    Recording& recording = run.outermost().recording;
    if (!recording.scanned) return;
    Workspace& workspace = *std::exchange(recording.scanned, nullptr);
    Recorder& recorder = *recording.recorder;
    Result<> ended = guarded([&] { recorder.end_scan(workspace, run.cancel); });
    // A command that the user has aborted is the one most likely to be undone, so its scan gets a moment.
    if (!ended && run.cancel.cancelled()) {
        ended = guarded([&] {
            const CancelToken grace;
            const CancelTimer timer(grace, std::chrono::seconds(1), "The scan was aborted");
            recorder.end_scan(workspace, grace);
        });
    }
    if (!ended) {
        run.tell(Warning{"What the call has changed is not recorded, so an undo may have to be forced: " +
                         mend_utf8(ended.error().message)});
    }
    recorder.prune(run.cancel);
}

WatchedCall run_watched(Run& run, const Tool& tool, const Json& input, const ToolContext& context) {
    Workspace* workspace = workspace_to_scan(run, tool);
    const Result<bool> is_scanned =
        guarded([&] { return workspace && begin_scan(run, *workspace, context.id); });
    if (!is_scanned && run.cancel.cancelled()) return {ToolResult::error(cancel_reason(run.cancel))};
    if (!is_scanned) {
        const std::string reason = "no copy of the files can be kept for undo: " + is_scanned.error().message;
        run.tell(Warning{mend_utf8("The call did not run, as " + reason)});
        return {ToolResult::error("This call did not run, as " + reason)};
    }

    WatchedCall call{tool(input, context), true, *is_scanned};
    call.report = context.files->close();
    context.delegation->close();
    end_scan(run);
    return call;
}

void run_outside_of_scan(Run& run, const std::string& call_id, const std::function<void()>& work) {
    Workspace* workspace = run.outermost().recording.scanned;
    end_scan(run);
    const Result<> done = guarded(work);
    const bool scans_again = workspace && !run.cancel.cancelled();
    const Result<> scanned = guarded([&] {
        if (scans_again) begin_scan(run, *workspace, call_id);
    });
    // The sub-agent's answer is not to be lost for that.
    if (!scanned)
        run.tell(Warning{"What the call changes from here on cannot be undone: " +
                         mend_utf8(scanned.error().message)});
    value_or_fail(done);
}

}  // namespace mini_agent::detail
