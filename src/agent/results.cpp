// From what a tool returns to what is saved: the host's after_call hook, and the limits on size.
#include "agent/steps.hpp"

namespace mini_agent::detail {

// With four bytes to a token, that is a quarter of the window.
std::size_t room_for_result(const Run& run) {
    const std::int64_t window = run.options.compaction.context_window;
    if (window <= 0) return SIZE_MAX;
    return static_cast<std::size_t>(std::clamp<std::int64_t>(window, 5000, 1000000000));
}

// The hook may be there to redact secrets, so nothing passes that it has failed to check.
static void let_host_check(const Run& run, const ToolUseBlock& call, ToolResult& result) {
    if (!run.options.after_call) return;
    const ToolResult before = result;
    const bool is_checked =
        !run.is_agent_destroyed() && guarded([&] { run.options.after_call(call, result); });
    if (!is_checked) {
        result = ToolResult::error("The result is withheld, as the host could not check it");
        result.stop = before.stop;
        return;
    }
    // The details may repeat what it has taken out of the output. A deferred result seldom has any output.
    const bool has_nothing_to_repeat = before.is_deferred && before.output.empty();
    const bool changes_only_output = result.output != before.output && result.details == before.details;
    if (changes_only_output && !has_nothing_to_repeat) result.details = nullptr;
}

static Json fit_to_save(Json details) {
    if (nests_deeper(details, max_json_depth)) return "left out: nested too deeply";
    return details;
}

ToolResultBlock checked_result(const Run& run, const ToolUseBlock& call, ToolResult& result) {
    let_host_check(run, call, result);
    std::size_t limit = room_for_result(run);
    if (run.options.max_tool_output > 0) limit = std::min(limit, run.options.max_tool_output);
    std::string text = mend_utf8(std::move(result.output));
    if (text.size() > limit) text = shorten(text, limit);
    return {call.id, std::move(text), result.is_error, std::move(result.images),
            fit_to_save(std::move(result.details))};
}

Json checked_details(const Run& run, const ToolUseBlock& call, ToolResult deferred) {
    MINI_AGENT_DETAIL_ASSERT(deferred.is_deferred);
    if (deferred.details.is_null()) return nullptr;
    let_host_check(run, call, deferred);
    return fit_to_save(std::move(deferred.details));
}

void save_result(Run& run, const ToolUseBlock& call, SessionEntry entry) {
    MINI_AGENT_DETAIL_ASSERT(is_result_entry(entry));
    const Block block = entry.message.content[0];
    std::optional<Carryover::UnsavedResult>& unsaved = run.carryover.unsaved_result;
    unsaved = {std::move(entry), run.context().back().id};
    run.log.append(std::vector<SessionEntry>(1, unsaved->entry));  // a braced list would copy it twice
    unsaved.reset();

    const ToolResultBlock& result = *block.get_if<ToolResultBlock>();
    run.tell(ToolCallEnd{call.id, call.name, std::string(first_chars(result.content, 500)), result.is_error});
    run.tell(ToolResultEvent{call.id, call.name, result.details});
}

}  // namespace mini_agent::detail
