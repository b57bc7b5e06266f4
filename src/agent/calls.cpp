// A reply's calls. Each is prepared, executed and finalized.
#include "agent/run.hpp"
#include "core/open_calls.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

void check_tool_definitions(Run& run) {
    for (const Tool& tool : run.options.tools) {
        const std::string& name = tool.name();
        if (name != legal_name(name)) {
            reject("Bad tool name \"", name, "\": use 1 to 128 letters, digits, _ and -");
        }
        for (const std::string& warning : warnings_of(tool))
            run.tell(Warning{concat("In the tool ", name, ", ", warning)});
        const Json& schema = tool.schema().input_schema;
        if (string_at(schema, "type") != "object" || schema.contains("oneOf") || schema.contains("anyOf") ||
            schema.contains("allOf")) {
            reject("The schema of the tool ", name,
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

// `outcome` is "not_run" or "unknown", or null for a call that has run to its end.
static SessionEntry result_entry(const Block& result, const char* outcome) {
    return new_entry("tool_result", message_from(Author::library, {result}),
                     outcome ? make_object("outcome", outcome) : Json());
}

// For the first open call, which is not going to run.
static SessionEntry closing_entry(const Wait& wait, const std::string& id) {
    if (!wait.waiting || !wait.is_newest) return result_entry(unknown_outcome(id), "unknown");
    const bool has_begun = wait.waiting->needs_result;
    if (wait.decision.contains("result"))
        return result_entry(result_from_json(wait.decision["result"]), has_begun ? nullptr : "not_run");
    const char* words = has_begun ? "This call had begun, but the user went on before its result came."
                                  : "This call did not run: the user went on while it waited for approval.";
    return result_entry(ToolResultBlock{id, words, true}, has_begun ? "unknown" : "not_run");
}

std::vector<SessionEntry> closing_entries(Run& run) {
    const std::vector<ToolUseBlock> calls = open_calls(run.context());
    if (calls.empty() || run.log.unsaved_after != run.context().back().id) run.log.unsaved.clear();
    std::vector<SessionEntry> entries = run.log.unsaved;
    const Wait wait = run.log.wait();
    for (std::size_t i = entries.size(); i < calls.size(); ++i) {
        entries.push_back(i == 0           ? closing_entry(wait, calls[i].id)
                          : wait.is_newest ? result_entry(never_began(calls[i].id), "not_run")
                                           : result_entry(unknown_outcome(calls[i].id), "unknown"));
    }
    return entries;
}

void close_calls(Run& run, bool may_give_up) {
    std::vector<SessionEntry> entries = closing_entries(run);
    const Result<std::string> saved = guarded([&] { return run.log.append(entries); });
    if (!saved && !may_give_up) throw Failure(saved.error());
    if (!saved) {
        // A store may refuse a result for good, as for its size.
        if (!run.log.unsaved.empty())
            entries[0].message.content = {unknown_outcome(open_calls(run.context())[0].id)};
        run.log.append(std::move(entries));
    }
    run.log.unsaved.clear();
    run.tell(MessageEvent{run.context().back()});
}

// Its result is empty if the call may run, perhaps with other input. It may fail with a reason for the model.
static Verdict prepare_call(Run& run, const Message& reply, ToolUseBlock& call, const ToolContext& context,
                            bool is_allowed) {
    if (is_cut_off(reply)) {
        reject("This call did not run, as the reply was cut off by ", what_cut_off(reply),
               ". Do less in one reply.");
    }
    fail_if_cancelled(run.cancel);
    const AgentOptions& options = run.options;
    const Tool* tool = options.tools.find(call.name);
    if (!tool) {
        std::string names;
        for (const Tool& known : options.tools) names += (names.empty() ? "" : ", ") + known.name();
        reject("Unknown tool: ", call.name,
               names.empty() ? ". There are no tools" : ". The tools are: " + names);
    }
    if (call.input.is_string()) {
        reject("The arguments are not valid JSON, or not an object, so the call did not run: " +
               shorten(call.input.get_ref<const std::string&>(), 500));
    }
    if (!options.approve || is_allowed) return {};

    ToolUseBlock validated = call;
    validated.input = value_or_fail(tool->validate(call.input));
    const auto verdict = guarded([&] { return ask_approval(run, *tool, validated, context); });
    fail_if_cancelled(run.cancel);
    if (!verdict) return {denial("the approval failed: " + verdict.error().message)};
    if (verdict->result && verdict->result->is_deferred) call = validated;
    if (verdict->input && *verdict->input != validated.input) call.input = *verdict->input;
    return *verdict;
}

// A quarter of the window, in bytes.
static std::size_t room_for_result(const Run& run) {
    const std::int64_t window = run.options.compaction.context_window;
    return window > 0 ? static_cast<std::size_t>(std::clamp<std::int64_t>(window, 5000, 1000000000))
                      : SIZE_MAX;
}

static ToolContext context_for(Run& run, const std::string& id) {
    const auto report = [&run, id](std::string_view text) {
        run.tell(ToolOutput{id, mend_utf8(std::string(text))});
    };
    CallFiles::Recall recall;
    if (run.options.guard_writes)
        recall = [&log = run.log](const std::string& path) { return recall_sightings(log, path); };
    CallFiles::FindRecorder recorder;
    if (run.options.undo) recorder = [&run]() -> Recorder& { return recorder_of(run); };
    const auto files = std::make_shared<CallFiles>(std::move(recall), std::move(recorder));
    return {id, run.cancel, report, files, room_for_result(run)};
}

// Lets the host change the result, and makes it fit to be saved and sent.
static ToolResultBlock checked_result(const Run& run, const ToolUseBlock& call, ToolResult& result) {
    if (run.options.after_call) {
        const ToolResult before = result;
        if (!guarded([&] { run.options.after_call(call, result); })) {
            result = ToolResult::error("The result is withheld, as the host could not check it");
            result.stop = before.stop;
        } else if (result.output != before.output && result.details == before.details) {
            result.details = nullptr;
        }
    }
    const std::size_t own = run.options.max_tool_output,
                      limit = std::min(own > 0 ? own : SIZE_MAX, room_for_result(run));
    result.output = mend_utf8(std::move(result.output));
    if (result.output.size() > limit) result.output = shorten(result.output, limit);
    if (nests_deeper(result.details, max_json_depth)) result.details = "left out: nested too deeply";
    return {call.id, std::move(result.output), result.is_error, std::move(result.images),
            std::move(result.details)};
}

// Saves the result, and then tells the host.
static void finalize_call(Run& run, const ToolUseBlock& call, const SessionEntry& entry) {
    run.log.unsaved_after = run.context().back().id;
    run.log.append(run.log.unsaved = {entry});
    run.log.unsaved.clear();
    const ToolResultBlock& result = *entry.message.content[0].get_if<ToolResultBlock>();
    run.tell(ToolCallEnd{call.id, call.name, std::string(first_chars(result.content, 500)), result.is_error});
    run.tell(ToolResultEvent{call.id, call.name, result.details});
}

static SessionEntry waiting_entry(const Run& run, const ToolUseBlock& call, bool needs_result,
                                  const Json& details, const std::string& change) {
    return meta_entry("waiting", "call", block_to_json(call), "needs_result", needs_result, "stop",
                      run.is_done, "folder", run.folder(), "details", details, "change", change);
}

[[noreturn]] static void pause_at(const ToolUseBlock& call, bool needs_result) {
    fail(ErrorKind::paused, "The call of ", call.name, " waits for ",
         needs_result ? "its result" : "approval");
}

// Pauses again unless a decision holds. An approval is for the folder in which the question was asked, and
// for the change that the call would then have made. False if that is another now.
static bool take_up(Run& run, const Wait& wait, const ToolContext& context) {
    const WaitingCall& waiting = *wait.waiting;
    run.is_done = wait.stops || member(wait.decision, "stop") == true;
    if (wait.decision.contains("result")) return true;
    if (waiting.needs_result) pause_at(waiting.call, true);
    const Tool* tool = run.options.tools.find(waiting.call.name);
    const std::string change = tool ? change_of(*tool, waiting.call.input, context) : "";
    if (waiting.is_decided && waiting.folder == run.folder()) return change == wait.change;
    if (change != wait.change || waiting.folder != run.folder())
        run.log.append({waiting_entry(run, waiting.call, false, waiting.details, change)});
    pause_at(waiting.call, false);
}

// From here on the call is never run again, whatever is killed.
static void record_beginning(Run& run, const Wait& wait) {
    fail_if_cancelled(run.cancel);
    run.log.append({meta_entry("call_begins")});
    if (const Result<> synced = guarded([&] { run.log.sync(); }); !synced) {
        run.log.append({waiting_entry(run, wait.waiting->call, false, wait.waiting->details, wait.change),
                        meta_entry("decision")});
        throw Failure(synced.error());
    }
}

// An error that the call would give anyway says more.
static ToolResult outdated_approval(const Tool& tool, const Json& input, const ToolContext& context) {
    const ToolResult preview = tool.preview_result(input, context);
    return preview.is_error ? preview
                            : ToolResult::error(
                                  "This call did not run, as the file has changed while it waited for "
                                  "approval. Read it again.");
}

void run_calls(Run& run) {
    const Message reply = run.context()[first_unseen(run.context()) - 1];
    for (const ToolUseBlock& asked : open_calls(run.context())) {
        const Wait wait = run.log.wait();
        const ToolContext context = context_for(run, asked.id);
        const bool holds = !wait.waiting || take_up(run, wait, context);
        run.tell(ToolCallStart{asked.id, asked.name, asked.input});
        if (wait.decision.contains("result")) {
            finalize_call(run, asked, closing_entry(wait, asked.id));
            continue;
        }
        if (wait.waiting) record_beginning(run, wait);
        ToolUseBlock call = asked;
        const Result<Verdict> verdict =
            guarded([&] { return prepare_call(run, reply, call, context, wait.waiting.has_value()); });
        const bool runs = verdict && !verdict->result;
        const Tool* tool = run.options.tools.find(call.name);
        WatchedCall ran;
        ToolResult& result = ran.result;
        if (!verdict) {
            result = ToolResult::error(verdict.error().message);
        } else if (!runs) {
            result = *verdict->result;
        } else if (!holds) {
            result = outdated_approval(*tool, call.input, context);
        } else {
            ran = run_watched(run, *tool, call.input, context);
        }
        context.files->close();
        run.count(result.usage);
        if (result.is_deferred) {
            std::string change;
            if (!runs)
                change =
                    verdict->shown_change ? *verdict->shown_change : change_of(*tool, call.input, context);
            run.log.append({waiting_entry(run, call, runs, result.details, change)});
            pause_at(call, runs);
        }
        if (run.options.approve && call.input != asked.input)
            result.output.insert(0, concat("[The approval changed the input to ",
                                           shorten(dump_json(call.input), 2000), "]\n"));
        SessionEntry entry =
            result_entry(checked_result(run, call, result), ran.has_run ? nullptr : "not_run");
        const Sightings seen = confirmed_sightings(std::move(ran.report.claims), asked,
                                                   *entry.message.content[0].get_if<ToolResultBlock>());
        if (!seen.empty()) entry.data["seen"] = sightings_to_json(seen);
        if (!ran.report.changed.empty()) entry.data["changed"] = ran.report.changed;
        if (run.options.undo && ran.has_run) {
            entry.data["effects"] = effects_names[static_cast<int>(tool->effects())];
            entry.data["watched"] = ran.was_scanned ? "folder" : "writes";
        }
        run.is_done |= result.stop;
        finalize_call(run, call, entry);
    }
    run.tell(MessageEvent{run.context().back()});
}

void decide(Run& run, const std::string& id, std::optional<ToolResult> result) {
    const Wait wait = run.log.wait();
    const std::optional<WaitingCall>& waiting = wait.waiting;
    if (!waiting || (id != waiting->id && id != waiting->call.id))
        fail(ErrorKind::not_found, "No call with the id \"", id, "\" waits");
    if (result ? result->is_deferred : waiting->needs_result) reject("The call needs a result");
    SessionEntry decision = meta_entry("decision");
    if (result) {
        if (!wait.decision.contains("result")) run.count(result->usage);
        const ToolResultBlock block = checked_result(run, waiting->call, *result);
        decision = meta_entry("decision", "result", block_to_json(block), "stop", result->stop);
        decision.data["result"]["details"] = block.details;
    }
    run.log.append({std::move(decision)});
    run.log.sync();
}

}  // namespace mini_agent::detail
