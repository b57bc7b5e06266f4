// A reply's calls. Each is prepared, executed and finalized.
#include "agent/approval_state.hpp"
#include "agent/run.hpp"
#include "core/open_calls.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

void check_tool_definitions(Run& run) {
    for (const Tool& tool : run.options.tools) {
        const std::string& name = tool.name();
        if (name != legal_name(name)) {
            fail(ErrorKind::invalid_argument,
                 "Bad tool name \"" + name + "\": use 1 to 128 letters, digits, _ and -");
        }
        for (const std::string& warning : warnings_of(tool))
            run.tell(Warning{std::string("In the tool ").append(name).append(", ") + warning});
        const Json& schema = tool.schema().input_schema;
        if (string_at(schema, "type") != "object" || schema.contains("oneOf") || schema.contains("anyOf") ||
            schema.contains("allOf")) {
            fail(ErrorKind::invalid_argument,
                 "The schema of the tool " + name +
                     " must have the type \"object\", without oneOf, anyOf or allOf");
        }
    }
}

std::vector<ToolUseBlock> open_calls(const Messages& context) {
    const std::size_t seen = first_unseen(context);
    if (seen == 0 || seen + 1 < context.size() || is_prompt(context.back())) return {};
    OpenCalls calls;
    for (const ToolUseBlock* call : blocks_of<ToolUseBlock>(context[seen - 1])) calls.add(*call);
    for (const Block& block : context.back().content) {
        if (block.get_if<ToolResultBlock>()) calls.answer(block);
    }
    std::vector<ToolUseBlock> open;
    for (const auto& [call, result] : calls.pairs()) {
        if (!result) open.push_back(*call);
    }
    return open;
}

void close_calls(Run& run, bool may_give_up) {
    if (run.log.unsaved_after != run.context().back().id) run.log.unsaved.clear();
    std::vector<SessionEntry> entries = run.log.unsaved;
    const std::vector<ToolUseBlock> calls = open_calls(run.context());
    for (std::size_t i = entries.size(); i < calls.size(); ++i) {
        const Block result =
            run.log.unsaved.empty() ? unknown_outcome(calls[i].id) : never_began(calls[i].id);
        entries.push_back(new_entry("tool_result", message_from(Author::library, {result})));
    }
    const Result<std::string> saved = guarded([&] { return run.log.append(entries); });
    if (!saved && !may_give_up) throw Failure(saved.error());
    if (!saved) {
        // A store may refuse a result for good, as for its size.
        if (!run.log.unsaved.empty()) entries[0].message.content = {unknown_outcome(calls[0].id)};
        run.log.append(std::move(entries));
    }
    run.log.unsaved.clear();
    run.tell(MessageEvent{run.context().back()});
}

// Asks the hook and waits for its answer.
static auto ask_approval(const Run& run, ToolUseBlock call) {
    using State = StateOf<Approval>;
    const auto state = std::make_shared<State>();
    state->call = std::move(call);
    state->settled = run.cancel.child();
    // The hook's copies count apart from ours, so that we learn when the last of them goes.
    const auto on_last_copy = [state](State* /*same*/) {
        state->answer({"nobody answered the request for approval"});
    };
    run.options.approve(Access::make<Approval>(std::shared_ptr<State>(state.get(), on_last_copy)));
    state->settled.wait_for(std::chrono::milliseconds::max());
    const std::lock_guard<std::mutex> lock(state->mutex);
    return state->verdict;
}

// Returns the tool if the call may run, perhaps with other input. If not, fails with the reason for the
// model.
static const Tool& prepare_call(Run& run, const Message& reply, ToolUseBlock& call) {
    const auto refuse = [](const std::string& why) { fail(ErrorKind::invalid_argument, why); };
    if (is_cut_off(reply)) {
        refuse("This call did not run, as the reply was cut off by " + what_cut_off(reply) +
               ". Do less in one reply.");
    }
    fail_if_cancelled(run.cancel);
    const AgentOptions& options = run.options;
    const Tool* tool = options.tools.find(call.name);
    if (!tool) {
        std::string names;
        for (const Tool& known : options.tools) names += (names.empty() ? "" : ", ") + known.name();
        fail(ErrorKind::invalid_argument,
             "Unknown tool: " + call.name +
                 (names.empty() ? ". There are no tools" : ". The tools are: " + names));
    }
    if (call.input.is_string()) {
        refuse("The arguments are not valid JSON, or not an object, so the call did not run: " +
               shorten(call.input.get_ref<const std::string&>(), 500));
    }
    if (!options.approve) return *tool;

    ToolUseBlock validated = call;
    validated.input = value_or_fail(tool->validate(call.input));
    const auto verdict = guarded([&] { return ask_approval(run, validated); });
    fail_if_cancelled(run.cancel);
    if (!verdict) refuse("The call was denied: the approval failed: " + verdict.error().message);
    if (verdict->denial)
        refuse("The call was denied" + (verdict->denial->empty() ? "" : ": " + *verdict->denial));
    if (verdict->input && *verdict->input != validated.input) call.input = *verdict->input;
    return *tool;
}

static ToolResult execute_call(Run& run, const Tool& tool, const ToolUseBlock& call) {
    const auto report = [&](std::string_view text) {
        run.tell(ToolOutput{call.id, mend_utf8(std::string(text))});
    };
    return tool(call.input, {call.id, run.cancel, report});
}

static void let_host_change(const AgentOptions& options, const ToolUseBlock& call, ToolResult& result) {
    if (!options.after_call) return;
    const ToolResult before = result;
    const Result<> done = guarded([&] { options.after_call(call, result); });
    if (!done) {
        result = ToolResult::error("The result is withheld, as the host could not check it");
        result.stop = before.stop;
    } else if (result.output != before.output && result.details == before.details) {
        result.details = nullptr;
    }
    result.usage = before.usage;  // it has been spent, whatever the hook makes of the result
}

// Makes the result fit to be saved and sent, saves it, and then tells the host.
static void finalize_call(Run& run, const ToolUseBlock& call, ToolResult result) {
    const std::size_t limit = run.options.max_tool_output;
    result.output = mend_utf8(std::move(result.output));
    if (limit > 0 && result.output.size() > limit) result.output = shorten(result.output, limit);
    if (nests_deeper(result.details, max_json_depth)) result.details = "left out: nested too deeply";

    run.count(result.usage);
    const ToolCallEnd end{call.id, call.name, std::string(first_chars(result.output, 500)), result.is_error};
    run.log.unsaved_after = run.context().back().id;
    run.log.unsaved = entries_for({Role::user,
                                   {ToolResultBlock{call.id, std::move(result.output), result.is_error,
                                                    std::move(result.images), result.details}}});
    run.log.append(run.log.unsaved);
    run.log.unsaved.clear();
    run.tell(end);
    run.tell(ToolResultEvent{call.id, call.name, std::move(result.details)});
}

void run_calls(Run& run) {
    const Message reply = run.context()[first_unseen(run.context()) - 1];
    for (const ToolUseBlock& asked : open_calls(run.context())) {
        ToolUseBlock call = asked;
        run.tell(ToolCallStart{call.id, call.name, call.input});
        Result<ToolResult> result = guarded([&] {
            const Tool& tool = prepare_call(run, reply, call);
            return execute_call(run, tool, call);
        });
        if (!result) result = ToolResult::error(result.error().message);
        if (run.options.approve && call.input != asked.input) {
            result->output.insert(
                0, "[The approval changed the input to " + shorten(dump_json(call.input), 2000) + "]\n");
        }
        let_host_change(run.options, call, *result);
        run.is_done |= result->stop;
        finalize_call(run, call, std::move(*result));
    }
    run.tell(MessageEvent{run.context().back()});
}

}  // namespace mini_agent::detail
