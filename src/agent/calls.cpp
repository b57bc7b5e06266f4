// Taking a reply's calls to their results, one after another.
//
// A call is in one of the states below, and Call has a function for each. Those with a * are in the log, so
// another process can go on from them. In the others the log has only the reply, or `call_begins`. If the
// process dies there, nobody knows whether the tool has run: closing.cpp tells the model so, and it never
// runs again.
//
//   State            What happens                                              Next state
//   ---------------  --------------------------------------------------------  ---------------
//   fresh            it cannot run: cut off, aborted, no such tool, bad JSON   has_result
//                    there is an approve hook                                  asking
//                    otherwise                                                 ready
//   asking           the hook allows it                                        ready
//                    the hook denies it, answers it or throws; bad input       has_result
//                    the hook defers, which saves a `waiting` entry            needs_approval
//   ready            the tool returns a result                                 has_result
//                    the tool defers, which saves a `waiting` entry            needs_result
//                    its sub-agent pauses, whose question is saved here too    either of those
//   has_result       after_call sees the result, and it is saved               finished
//
//   needs_approval * the run pauses; then Agent::allow() saves a `decision`    allowed
//                    or deny() or answer() saves one with a result             answered
//   needs_result *   the run pauses; then deny() or answer() does that         answered
//   allowed *        the run works in another folder, so it asks there anew    needs_approval
//                    it saves `call_begins`, but cannot run as it was allowed  has_result
//                    it saves `call_begins`                                    ready
//   answered *       the decision's result is saved                            finished
//   passing_on *     it saves `call_begins`, to resume its sub-agent           ready
//   finished *
//
// Any decision on a sub-agent's question leads to passing_on; delegation.hpp has the rest of that.
//
// A decision replaces an earlier one. It holds only while no later entry is on another branch, be it one that
// the leaf has gone back from or one written since. session/waiting.hpp works that out.
#include "agent/delegation.hpp"
#include "agent/steps.hpp"
#include "core/shared.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

static ToolContext context_for(Run& run, const ToolUseBlock& call) {
    const std::string& call_id = call.id;
    const auto progress = [&run, call_id](std::string_view text) {
        run.tell(ToolOutput{call_id, mend_utf8(std::string(text))});
    };
    CallFiles::Recall recall;
    if (run.options.guard_writes)
        recall = [&log = run.log](const std::string& path) { return recall_sightings(log, path); };
    CallFiles::FindRecorder find_recorder;
    if (run.options.undo) find_recorder = [&run]() -> Recorder& { return recorder_of(run); };
    const auto files = new_shared<CallFiles>(std::move(recall), std::move(find_recorder));
    return {call_id,
            run.cancel,
            progress,
            files,
            room_for_result(run),
            new_shared<Delegation>(run, call),
            run.outermost().log.is_saved()};
}

static std::string unknown_tool_message(const std::string& name, const Tools& tools) {
    if (tools.size() == 0) return concat("Unknown tool: ", name, ". There are no tools");
    Strings names;
    for (const Tool& tool : tools) names.push_back(tool.name());
    return concat("Unknown tool: ", name, ". The tools are: ", join_with(names, ", "));
}

static void mention_changed_input(const ToolUseBlock& changed, ToolResult& result) {
    const std::string input = shorten(dump_json(changed.input), 2000);
    result.output.insert(0, concat("[The approval changed the input to ", input, "]\n"));
}

class Call {
public:
    Call(Run& run, const Message& reply, const ToolUseBlock& asked)
        : run_(run),
          reply_(reply),
          asked_(asked),
          tool_(run.tools().find(asked.name)),
          wait_(run.log.tree()->wait()),
          context_(context_for(run, asked)) {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    // A tool may have kept its context, which must not lead to the run any longer.
    ~Call() {
        context_.files->close();
        context_.delegation->close();
    }

    void go() {
        State state = state_in_log();
        if (wait_.question && wait_.question->ends_run) run_.end_after_turn();
        if (state == State::needs_approval && !wait_.question->is_sub_agents()) renew_question();
        while (state != State::finished) state = step(state);
    }

private:
    enum class State {
        fresh,
        asking,
        ready,
        has_result,
        needs_approval,
        needs_result,
        allowed,
        answered,
        passing_on,
        finished
    };

    State state_in_log() const {
        if (!wait_.question) return State::fresh;
        if (wait_.decision && wait_.question->is_sub_agents()) return State::passing_on;
        if (wait_.is_answered()) return State::answered;
        if (wait_.question->needs_result) return State::needs_result;
        return wait_.decision ? State::allowed : State::needs_approval;
    }

    State step(State state) {
        MINI_AGENT_DETAIL_ASSERT(state != State::finished);
        switch (state) {
            case State::fresh: return check();
            case State::asking: return ask();
            case State::ready: return run_tool();
            case State::has_result: return save();
            case State::needs_approval: throw pause_for("approval");
            case State::needs_result: throw pause_for("its result");
            case State::allowed: return begin_allowed();
            case State::answered: return save_answer();
            case State::passing_on: return pass_on_decision();
            case State::finished: break;
        }
        return State::finished;
    }

    // ---- The steps, in the order of the table

    State check() {
        announce();
        if (const std::optional<std::string> obstacle = why_it_cannot_run()) return fail_with(*obstacle);
        return run_.options.approve ? State::asking : State::ready;
    }

    State ask() {
        const Result<Json> valid_input = tool_->validate(asked_.input);
        if (!valid_input) return fail_with(valid_input.error().message);
        const ToolUseBlock shown = call_with(*valid_input);
        Result<Verdict> verdict = guarded([&] { return ask_approval(run_, *tool_, shown, context_); });
        if (run_.cancel.cancelled()) return fail_with(cancel_reason(run_.cancel));
        if (!verdict) return take(denial("the approval failed: " + verdict.error().message));

        if (!verdict->result) {
            if (verdict->input && *verdict->input != shown.input) changed_call_ = call_with(*verdict->input);
            return State::ready;
        }
        reason_for_denial_ = std::move(verdict->reason);
        if (!verdict->result->is_deferred) return take(std::move(*verdict->result));
        WaitingEntry question = question_on(shown, std::move(*verdict->result));
        question.change = verdict->shown_change ? *verdict->shown_change : present_change(shown);
        run_.log.append({meta_entry(std::move(question))});
        return State::needs_approval;
    }

    State run_tool() {
        MINI_AGENT_DETAIL_ASSERT(tool_);
        done_ = run_watched(run_, *tool_, call().input, context_);
        const Delegation& delegation = *context_.delegation;
        if (delegation.store_failure()) throw Failure(*delegation.store_failure());
        // Whatever a wrapper has made of the sub-agent's pause, its question has to be asked.
        if (delegation.question()) return wait_with_sub_agent(*delegation.question());
        if (!done_.result.is_deferred) return State::has_result;
        WaitingEntry question = question_on(call(), std::move(done_.result));
        question.needs_result = true;
        run_.log.append({meta_entry(std::move(question))});
        return State::needs_result;
    }

    State wait_with_sub_agent(WaitingEntry question) {
        question.parents.insert(question.parents.begin(), call());
        question.ends_run = run_.ends_after_turn();
        question.progress = run_.progress();
        const State next = question.needs_result ? State::needs_result : State::needs_approval;
        run_.log.append({meta_entry(std::move(question))});
        return next;
    }

    State save() {
        ToolResult& result = done_.result;
        run_.count(result.usage);
        if (changed_call_) mention_changed_input(*changed_call_, result);
        const Block block = checked_result(run_, call(), result);
        if (result.stop) run_.end_after_turn();
        save_result(run_, asked_, result_entry(block, notes_on(*block.get_if<ToolResultBlock>())));
        return State::finished;
    }

    Failure pause_for(const char* what) const {
        return Failure({ErrorKind::paused, concat("The call of ", asked_.name, " waits for ", what)});
    }

    // An approval is for the folder in which the question was asked, and for the change that the call would
    // then have made.
    State begin_allowed() {
        const WaitingEntry& question = *wait_.question;
        if (question.folder != run_.folder()) {
            renew_question();
            return State::needs_approval;
        }
        const bool is_same_change = present_change(*question.call) == question.change;
        announce();
        save_beginning();  // which also uses up the approval of a call that cannot run
        if (const std::optional<std::string> obstacle = why_it_cannot_run()) return fail_with(*obstacle);
        return is_same_change ? State::ready : take(outdated_approval());
    }

    State save_answer() {
        if (wait_.decision->ends_run) run_.end_after_turn();
        announce();
        save_result(run_, asked_, answer_entry(wait_));
        run_.start_clock();
        return State::finished;
    }

    // The tool is called again, as it was before, and its sub-agent goes on.
    State pass_on_decision() {
        const ToolUseBlock& as_it_ran = wait_.question->parents.front();
        if (as_it_ran.input != asked_.input) changed_call_ = call_with(as_it_ran.input);
        announce();
        save_beginning();
        done_.has_run = true;  // before the pause
        if (!tool_) return fail_with(unknown_tool_message(asked_.name, run_.tools()));
        context_.delegation->resume_with(*wait_.decision);
        return State::ready;
    }

    // ---- What the steps need

    // As it runs.
    const ToolUseBlock& call() const { return changed_call_ ? *changed_call_ : asked_; }

    ToolUseBlock call_with(Json input) const {
        return {asked_.id, asked_.name, std::move(input), asked_.caller, asked_.toolset_name};
    }

    void announce() { run_.tell(ToolCallStart{asked_.id, asked_.name, asked_.input}); }

    // For a call that does not run.
    State take(ToolResult result) {
        done_.result = std::move(result);
        return State::has_result;
    }
    State fail_with(std::string message) { return take(ToolResult::error(std::move(message))); }

    // In words for the model.
    std::optional<std::string> why_it_cannot_run() const {
        if (is_cut_off(reply_)) {
            return concat("This call did not run, as the reply was cut off by ", what_cut_off(reply_),
                          ". Do less in one reply.");
        }
        if (run_.cancel.cancelled()) return cancel_reason(run_.cancel);
        if (!tool_) return unknown_tool_message(asked_.name, run_.tools());
        if (asked_.input.is_string()) {
            return "The arguments are not valid JSON, or not an object, so the call did not run: " +
                   shorten(asked_.input.get_ref<const std::string&>(), 500);
        }
        return std::nullopt;
    }

    std::string present_change(const ToolUseBlock& of) const {
        return tool_ ? change_of(*tool_, of.input, context_) : "";
    }

    WaitingEntry question_on(const ToolUseBlock& waiting, ToolResult deferred) {
        run_.count(deferred.usage);
        WaitingEntry question;
        question.call = waiting;
        question.ends_run = run_.ends_after_turn();
        question.details = checked_details(run_, waiting, std::move(deferred));
        question.folder = run_.folder();
        question.progress = run_.progress();
        return question;
    }

    // Saves the question anew if the folder or the change is another now, so that the host shows what an
    // approval would be for.
    void renew_question() {
        WaitingEntry question = *wait_.question;
        question.folder = run_.folder();
        question.change = present_change(*question.call);
        question.is_overtaken = wait_.is_overtaken;
        const bool is_same =
            question.folder == wait_.question->folder && question.change == wait_.question->change;
        if (!is_same) run_.log.append({meta_entry(std::move(question))});
    }

    // The entry has to be on the disk before the tool runs. If it cannot be, the decision holds as before.
    void save_beginning() {
        fail_if_cancelled(run_.cancel);
        run_.log.append({meta_entry(CallBeginsEntry{})});
        const Result<> synced = guarded([&] { run_.log.sync(); });
        if (synced) return run_.start_clock();
        run_.log.append({meta_entry(*wait_.question), meta_entry(*wait_.decision)});
        throw Failure(synced.error());
    }

    ToolResult outdated_approval() const {
        ToolResult preview = tool_->preview_result(asked_.input, context_);
        if (preview.is_error) return preview;  // the error that the call would give says more
        return ToolResult::error(
            "This call did not run, as the file has changed while it waited for approval. Read it again.");
    }

    ResultNotes notes_on(const ToolResultBlock& result) {
        ResultNotes notes;
        if (!done_.has_run) {
            notes.outcome = Outcome::not_run;
            notes.reason_for_denial = reason_to_save(reason_for_denial_, result);
            return notes;
        }
        notes.seen = confirmed_sightings(std::move(done_.report.claims), asked_, result);
        notes.changed = std::move(done_.report.changed);
        if (run_.options.undo && tool_) {
            notes.coverage = done_.was_scanned ? Coverage::folder : Coverage::writes;
            notes.effects = tool_->effects();
        }
        return notes;
    }

    Run& run_;
    const Message& reply_;
    const ToolUseBlock& asked_;  // as the model has made it
    const Tool* const tool_;     // null if there is none of that name
    const Wait wait_;            // as the log had it before the first step
    const ToolContext context_;
    std::optional<ToolUseBlock> changed_call_;  // if the approval has changed the input
    std::string reason_for_denial_;
    WatchedCall done_;
};

void run_calls(Run& run) {
    MINI_AGENT_DETAIL_ASSERT(first_unseen(run.context()) > 0);
    const Message reply = run.context()[first_unseen(run.context()) - 1];
    for (const ToolUseBlock& asked : open_calls(run.context())) Call(run, reply, asked).go();
    run.tell(MessageEvent{run.context().back()});
}

static bool has_run_with_other_input(const WaitingEntry& question, const Messages& context) {
    const std::vector<ToolUseBlock> open = open_calls(context);
    if (question.is_sub_agents()) return false;  // that is for the sub-agent to tell
    return question.needs_result && !open.empty() && question.call->input != open.front().input;
}

// The host's step, from needs_approval or needs_result to allowed or answered.
void decide(Run& run, const std::string& id, std::optional<ToolResult> result, const std::string& reason) {
    const Wait wait = run.log.tree()->wait();
    const bool is_that_call = wait.question && (id == wait.question_id || id == wait.question->call->id);
    if (!is_that_call) fail(ErrorKind::not_found, "No call with the id \"", id, "\" waits");
    const bool lacks_result = result ? result->is_deferred : wait.question->needs_result;
    if (lacks_result) reject("The call needs a result");

    DecisionEntry decision = DecisionEntry::allowing();
    if (result) {
        // A host may repeat its answer, which has cost no more for that.
        decision.usage = wait.is_answered() ? wait.decision->usage : result->usage;
        if (!wait.is_answered()) run.count(result->usage);
        if (has_run_with_other_input(*wait.question, run.context()))
            mention_changed_input(*wait.question->call, *result);
        decision.result = checked_result(run, *wait.question->call, *result);
        decision.ends_run = result->stop;
        decision.reason_for_denial = reason_to_save(reason, *decision.result);
    }
    run.log.append({meta_entry(std::move(decision))});
    run.log.sync();
}

}  // namespace mini_agent::detail
