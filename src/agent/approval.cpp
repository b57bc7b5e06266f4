// Asking the host whether a call may run, and finding out whether its answer still holds.
#include <mutex>

#include "agent/steps.hpp"
#include "core/shared.hpp"
#include "os/wait.hpp"

namespace mini_agent {

struct Approval::State {
    void answer(std::optional<ToolResult> result, std::optional<Json> input = std::nullopt,
                std::string reason = "") {
        const std::lock_guard lock(mutex);
        if (settled.cancelled()) return;
        verdict.result = std::move(result);
        verdict.input = std::move(input);
        verdict.reason = std::move(reason);
        settled.cancel();
    }

    std::optional<Tool> tool;
    ToolUseBlock call;
    CancelToken settled;  // a child of the run's token, so that one wait serves for an answer and an abort
    std::mutex mutex;
    detail::Verdict verdict;
};

const ToolUseBlock& Approval::call() const { return state_->call; }

ToolResult Approval::preview_result() const {
    ToolResult preview = state_->tool->preview_result(call().input, {call().id, state_->settled});
    const std::lock_guard lock(state_->mutex);
    if (pending()) state_->verdict.shown_change = detail::string_at(preview.details, "change");
    return preview;
}

Result<std::string> Approval::preview() const {
    return detail::preview_text(preview_result(), state_->settled);
}

void Approval::allow() const { state_->answer(std::nullopt); }
void Approval::allow_with(Json input) const { state_->answer(std::nullopt, std::move(input)); }
void Approval::answer(ToolResult result) const { state_->answer(std::move(result)); }
void Approval::deny(std::string reason) const {
    ToolResult result = detail::denial(reason);
    state_->answer(std::move(result), std::nullopt, std::move(reason));
}
void Approval::defer(Json details) const { answer(ToolResult::deferred(std::move(details))); }
bool Approval::pending() const { return !state_->settled.cancelled(); }

namespace detail {

ToolResult denial(const std::string& reason) {
    return ToolResult::error(reason.empty() ? "The call was denied" : "The call was denied: " + reason);
}

std::string reason_to_save(const std::string& reason, const ToolResultBlock& result) {
    const std::string text = mend_utf8(reason);
    return contains(result.content, text) ? text : "";
}

std::string change_of(const Tool& tool, const Json& input, const ToolContext& context) {
    context.files->forget_paths();
    const ToolResult preview = tool.preview_result(input, context);
    fail_if_cancelled(context.cancel);
    return std::string(string_at(preview.details, "change"));
}

static Verdict ask_once(const Run& run, const Tool& tool, const ToolUseBlock& call) {
    using State = StateOf<Approval>;
    const auto state = new_shared<State>();
    state->tool = tool;
    state->call = call;
    state->settled = run.cancel.child();
    // The hook's copies count apart from ours, so that we learn when the last of them goes.
    const auto on_last_copy = [state](State* /*same*/) {
        state->answer(denial("nobody answered the request for approval"));
    };
    try {
        run.options.approve(Access::make<Approval>(std::shared_ptr<State>(state.get(), on_last_copy)));
    } catch (...) {
        state->settled.cancel();  // a copy that the hook has passed on is no longer pending
        throw;
    }
    state->settled.wait_for(Millis::max());
    const std::lock_guard lock(state->mutex);
    return state->verdict;
}

Verdict ask_approval(Run& run, const Tool& tool, const ToolUseBlock& call, const ToolContext& context) {
    while (true) {
        Verdict verdict = ask_once(run, tool, call);
        fail_if_cancelled(run.cancel);
        const bool rests_on_preview = !verdict.result && verdict.shown_change;
        if (!rests_on_preview || *verdict.shown_change == change_of(tool, call.input, context))
            return verdict;
        run.tell(Warning{"The file has changed since the question"});
    }
}

}  // namespace detail
}  // namespace mini_agent
