#include <cmath>

#include "core/json.hpp"
#include "core/shared.hpp"
#include "os/environment.hpp"
#include "os/shell.hpp"
#include "tools/builtin/builtin.hpp"
#include "tools/builtin/capture.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

struct BashArgs {
    std::string command;
    std::optional<double> timeout;

    void describe(Params& p) {
        p.required("command", command, "The command to run");
        p.optional("timeout", timeout, "Seconds after which it is ended").range(0);
    }
};

static std::string in_seconds(Millis time) {
    const auto ms = time.count();
    return dump_json(ms % 1000 == 0 ? Json(ms / 1000) : Json(static_cast<double>(ms) / 1000)) + " seconds";
}

// A line, or "" for a command that has succeeded.
static std::string how_it_ended(const CommandEnd& end, Millis timeout, const CancelToken& cancel) {
    if (end.was_stopped && cancel.cancelled()) return concat(cancel_reason(cancel), "\n");
    if (end.was_stopped) return concat("Command timed out after ", in_seconds(timeout), "\n");
    if (end.exit_code < 0) return "Exit code: unknown\n";
    return end.exit_code == 0 ? "" : concat("Exit code: ", end.exit_code, "\n");
}

static ToolResult run_command(Workspace& workspace, const std::string& command, Millis timeout,
                              SpillFiles& files, const ToolContext& context) {
    if (command.find('\0') != npos) reject("The command contains a NUL");
    fail_if_cancelled(context.cancel);
    std::array<Capture, 2> streams = {Capture(files, context.is_session_saved),
                                      Capture(files, context.is_session_saved)};
    constexpr Millis pause(100);
    Clock::time_point next_report = deadline_after(pause);
    Result<> reported;
    const auto report = [&] {
        std::string progress = streams[0].take_progress();
        progress += streams[1].take_progress();
        if (progress.empty() || !context.progress || !reported) return;
        reported = guarded([&] { context.progress(progress); });
        next_report = deadline_after(pause);
    };
    const auto take = [&](std::size_t stream, std::string_view bytes) {
        streams[stream == 0 ? 0 : 1].add(bytes);
        if (Clock::now() >= next_report) report();
    };
    const CommandEnd end = value_or_fail(workspace.run(command, timeout, take, context.cancel));
    report();
    value_or_fail(reported);

    const std::string heading = how_it_ended(end, timeout, context.cancel);
    // Each stream has half of the room, and what the other leaves.
    const std::size_t room = room_for_output(context);
    const std::size_t half = room / 2;
    const std::size_t out_size = streams[0].finish();
    const std::size_t err_size = streams[1].finish();
    std::string out = streams[0].render(room - std::min(err_size, half));
    std::string err = streams[1].render(room - std::min(out_size, half));
    ToolResult result(concat(heading, end.remarks, "stdout:\n", out, "\nstderr:\n", err));
    result.is_error = end.was_stopped;
    result.details =
        make_object("exit_code", end.exit_code, "stdout", std::move(out), "stderr", std::move(err),
                    "truncated", streams[0].truncated() || streams[1].truncated());
    const std::string remarks = (end.was_stopped ? heading : "") + end.remarks;
    if (!remarks.empty()) result.details["remarks"] = remarks;
    return result;
}

// Such as "bash command".
static std::string kind_of_command(const std::string& shell) {
    const ShellKind kind = kind_of_shell(shell);
    const std::string name = to_text(to_path(shell).stem());
    std::string words = name + " command";
    if (kind == ShellKind::cmd) words = "cmd command, not bash, on one line";
    if (kind == ShellKind::powershell) words = "PowerShell command, not bash";
    if (kind == ShellKind::powershell && name != "pwsh") words += ", for version 5";
    if (starts_with(platform_name(), "Windows")) words += " on Windows";
    return words;
}

// Sentences on what the sandbox forbids, or "".
static std::string rules_of(const std::optional<Sandbox>& sandbox) {
    if (!sandbox) return "";
    Strings places = {"the working directory", "$TMPDIR"};
    for (const Path& path : sandbox->writable) places.push_back(mend_utf8(to_text(path)));
    return concat(
        " The user has put you in a sandbox. You can read anything, but change files only in ",
        join_with(places, ", "), ". ", sandbox->network ? "" : "There is no network, not even to localhost. ",
        "A command can signal only what it has started itself, so stop a job in the command that starts it. "
        "If the sandbox stops what the task needs, do not look for a way round it: tell the user, and ask.");
}

Tool make_bash_tool(const Place& place, Millis timeout) {
    const auto run = [place, timeout, files = new_shared<SpillFiles>()](const BashArgs& args,
                                                                        const ToolContext& context) {
        const Millis own(std::llround(std::clamp(args.timeout.value_or(0) * 1000, 1.0, 1e15)));
        return run_command(*place, args.command, args.timeout > 0.0 ? own : timeout, *files, context);
    };
    return built_in({"bash",
                     concat("Run a ", kind_of_command(place->shell()),
                            ". Each call starts a new shell in the working directory, so cd and variables do "
                            "not last. There is no input and no editor. The default timeout is ",
                            timeout.count() > 0 ? in_seconds(timeout) : "none",
                            ". Returns the last 2000 lines or 50 KiB of stdout and stderr; longer output is "
                            "saved to a file. "
                            "What a background job prints later is lost, unless you redirect it to a file.",
                            rules_of(place->sandbox())),
                     run},
                    place, Effects::anything);
}

}  // namespace mini_agent::detail
