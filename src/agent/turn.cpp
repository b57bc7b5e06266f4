// The beginning of a turn: the limits, what the host changes, and what the model gets before its reply.
#include "agent/queue_state.hpp"
#include "agent/steps.hpp"

namespace mini_agent::detail {

void Run::begin_turn() {
    start_clock();
    fail_if_cancelled(cancel);
    check_limits();
    std::atomic<bool>& is_context_fresh = Access::state(session_).has_fresh_project_context;
    is_context_fresh = gather_project_context();
    meter_.begin_turn();
    const Result<> prepared = guarded([&] { let_host_prepare(); });
    is_context_fresh = false;
    value_or_fail(prepared);
    if (is_done_) return record_additions();
    deliver_queued();
    tell(TurnStart{meter_.turn(), options.max_turns});
    save_change_of_tools();
    compact_if_due(*this);
    deliver_queued();  // a summary takes a while
    record(next_reply(*this));
    result_.message = context().back();
    is_in_turn_ = true;
}

void Run::check_limits() {
    if (const std::optional<std::int64_t> tokens = meter_.spent_budget())
        stop_at_limit(EndReason::budget, concat("Stopped, as the budget of ", *tokens, " tokens is used up"));
    if (options.max_turns > 0 && meter_.turn() >= options.max_turns)
        stop_at_limit(EndReason::max_turns, concat("Stopped at the limit of ", options.max_turns, " turns"));
}

// False if the session has one already, or the host wants none.
bool Run::gather_project_context() {
    if (log.project_context() || !options.project_context) return false;
    const std::string text = mend_utf8(options.project_context(cancel));
    fail_if_cancelled(cancel);  // it may be incomplete
    log.append({meta_entry(ProjectContextEntry{text})});
    renew_system_prompt();
    return true;
}

// ---- before_turn

void Run::let_host_prepare() {
    if (!options.before_turn) return;
    Turn turn = ask_host(false);
    if (turn.model.empty()) reject("The model's id is empty");
    if (turn.model != model_) {
        model_ = turn.model;
        concessions.view = nullptr;
        concessions.max_tokens = 0;
    }
    use_tools(std::move(turn.tools));
    for (const std::string& text : Access::added(turn)) {
        if (!is_blank(text)) additions_.push_back(message_from(Author::hook, {TextBlock{text}}));
    }
    is_done_ = turn.stop;
}

Turn Run::ask_host(bool is_resumed) {
    fail_if_cancelled(cancel);
    Turn turn(session_);
    turn.number = meter_.turn();
    turn.usage = meter_.usage();
    turn.model = model_;
    turn.tools = tools();
    turn.is_resumed = is_resumed;
    turn.cancel = cancel;
    options.before_turn(turn);
    if (!turn.error) return turn;
    hosts_error_ = turn.error;
    throw Failure(*turn.error);
}

// A tool that was taken away must not run after a pause either, and one that was added may be what waits.
void Run::restore_choices_of_host(const Progress& progress) {
    if (options.before_turn && !progress.model.empty()) model_ = progress.model;
    use_tools(toolbox_.own_tools_at(progress));
    const bool asks_again = options.before_turn && progress.has_added_tools;
    use_tools(toolbox_.without_replaced_originals(asks_again ? ask_host(true).tools : tools(), progress));
}

void Run::use_tools(Tools tools) {
    if (!toolbox_.change_to(std::move(tools))) return;
    check_tool_definitions(*this);
    hold_workspaces();
    renew_system_prompt();  // ours lists the tools
}

// The branch may have had other tools in this run or in an earlier one.
void Run::save_change_of_tools() {
    if (log.branch().facts().tools_hash != toolbox_.hash())
        log.append({meta_entry(ToolsEntry{toolbox_.hash()})});
}

// ---- Messages that have waited for this turn

static bool has_model_spoken_last(const Messages& context) {
    return context.empty() || context.back().role == Role::assistant;
}

// Saves what the model is to get before its next reply.
void Run::deliver_queued() {
    fail_if_cancelled(cancel);
    // The server goes on with a turn that it has paused only if its reply is the last message.
    if (!context().empty() && is_paused(context().back())) return;

    StateOf<MessageQueue>& queue = Access::state(input_.queue);
    while (std::optional<Message> message = queue.take(has_model_spoken_last(context()))) {
        result_.undelivered.push_back({message->text()});  // until it is in the session
        record(std::move(*message));
        result_.undelivered.pop_back();
        fail_if_cancelled(cancel);
    }
    record_additions();
    if (has_model_spoken_last(context())) record(message_from(Author::library, {TextBlock{continue_prompt}}));

    if (has_looked_at_folder_) return;
    has_looked_at_folder_ = true;
    if (const std::string change = change_of_folder(); !change.empty())
        record(message_from(Author::library, {TextBlock{concat("[", change, ". Its files may differ.]")}}),
               {folder()});
}

}  // namespace mini_agent::detail
