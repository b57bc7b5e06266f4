#include "agent/run.hpp"

#include "agent/queue_state.hpp"
#include "anthropic/anthropic.hpp"
#include "os/wait.hpp"
#include "provider/context_size.hpp"

namespace mini_agent {
namespace detail {

// Each round takes the step that the log calls for, so a fresh run, a resumed one and one after a crash take
// the same path.
void Run::loop() {
    while (!is_done || is_in_turn_) {
        if (!open_calls(context()).empty()) {
            const bool may_run = is_in_turn_ || (input_.prompt.empty() && log.wait().waiting);
            may_run ? run_calls(*this) : close_calls(*this);
        } else if (!input_.prompt.empty()) {
            record(message_from(Author::user, std::exchange(input_.prompt, {})));
        } else if (is_in_turn_) {
            end_turn();
        } else {
            begin_turn();
        }
    }
}

void Run::begin_turn() {
    if (!log.tree.project_context() && options.project_context) {
        const std::string text = mend_utf8(options.project_context(cancel));
        fail_if_cancelled(cancel);  // it may be incomplete
        log.append({meta_entry("project_context", "text", text)});
        system_prompt_ = whole_system_prompt(options, log.tree);
    }
    ++turn_;
    let_host_prepare();
    if (is_done) return record_additions();
    deliver_queued();
    tell(TurnStart{turn_, options.max_turns});
    effort = {};
    compact_if_due(*this);
    effort = {};
    deliver_queued();  // a summary takes a while
    record(next_reply(*this));
    result_.message = context().back();
    is_in_turn_ = true;
}

void Run::end_turn() {
    const Message& reply = result_.message;
    is_in_turn_ = false;
    log.sync();
    for (const std::string& warning : log.take_warnings()) tell(Warning{warning});
    tell(TurnEnd{turn_, reply.usage});
    fail_if_cancelled(cancel);
    if (is_done) return;

    const bool has_calls = !blocks_of<ToolUseBlock>(reply).empty();
    cut_offs_ = is_cut_off(reply) ? cut_offs_ + 1 : 0;
    if (cut_offs_ == 3 || (cut_offs_ > 0 && !has_calls))
        stop_at_limit(EndReason::max_tokens, "The reply was cut off by " + what_cut_off(reply));
    server_pauses_ = is_paused(reply) ? server_pauses_ + 1 : 0;
    if (server_pauses_ > 10)
        fail(ErrorKind::bad_reply, "The server paused its turn more than 10 times in a row");
    if (!has_calls && server_pauses_ == 0 && !Access::state(input_.queue).has_waiting()) {
        const std::optional<std::string> complaint = answer_ ? answer_->complain_about(reply) : std::nullopt;
        is_done = !complaint;
        if (is_done) return;
        additions_.push_back(message_from(Author::library, {TextBlock{*complaint}}));
    }
    if (budget_is_used_up()) {
        stop_at_limit(EndReason::budget,
                      concat("Stopped, as the budget of ", options.budget.tokens, " tokens is used up"));
    }
    if (turn_ == options.max_turns)
        stop_at_limit(EndReason::max_turns, concat("Stopped at the limit of ", turn_, " turns"));
}

RunResult Run::go() {
    tell(AgentStart{});
    Result<> outcome = guarded([&] {
        std::optional<CancelTimer> timer;
        if (options.budget.time.count() > 0)
            timer.emplace(cancel, options.budget.time, "Stopped, as the budget of time is used up");
        std::vector<std::shared_ptr<void>> held;
        for (const Tool& tool : options.tools) {
            if (tool.workspace()) held.push_back(tool.workspace()->hold());
        }
        if (workspace() && !session_.path().empty()) log.move_with(to_path(workspace()->folder()));
        check_start();
        loop();
    });
    // Only a budget gives a reason for cancelling. That of a parent's run is on another token.
    if (!outcome && outcome.error().kind == ErrorKind::aborted && Access::state(cancel).reason)
        outcome = guarded([&] { stop_at_limit(EndReason::budget, cancel_reason(cancel)); });
    // The session may not live to see another run.
    if (!log.unsaved.empty() && !context().empty() && log.unsaved_after == context().back().id)
        (void)guarded([&] { close_calls(*this, false); });
    const Result<> synced = guarded([&] { log.sync(); });
    if (!synced && (outcome || outcome.error().kind == ErrorKind::paused)) outcome = synced;
    for (const std::string& warning : log.take_warnings()) tell(Warning{warning});
    if (callback_error_) outcome = *callback_error_;
    if (!outcome) {
        const ErrorKind kind = result_.error.emplace(outcome.error()).kind;
        if (kind != ErrorKind::limit || result_)
            result_.reason = kind == ErrorKind::aborted  ? EndReason::aborted
                             : kind == ErrorKind::paused ? EndReason::paused
                                                         : EndReason::error;
    }
    if (result_.reason == EndReason::error) tell(ErrorEvent{outcome.error()});
    tell(AgentEnd{result_.reason, result_.message.text(), result_.usage});
    Access::state(input_.queue).hand_back(result_.undelivered);
    return std::move(result_);
}

Run::Run(const AgentOptions& settings, const Session& session, LoopInput given,
         std::function<void(const Usage&)> on_usage, AnswerCheck* answer)
    : options(settings),
      log(log_of(session)),
      cancel(given.cancel),
      provider(options.provider ? options.provider : anthropic_provider()),
      model(options.model),
      session_(session),
      input_(std::move(given)),
      on_usage_(std::move(on_usage)),
      answer_(answer),
      tools_(options.tools.schemas()),
      system_prompt_(whole_system_prompt(options, log.tree)) {
    if (log.notes.model != model) log.notes = {model};
}

void Run::check_start() {
    for (const std::string& warning : log.take_warnings()) tell(Warning{warning});
    check_tool_definitions(*this);
    if (model.empty()) reject("The model's id is empty");
    const auto is_blank_text = [](const Block& b) {
        return b.get_if<TextBlock>() && is_blank(b.get_if<TextBlock>()->text);
    };
    std::vector<Block>& prompt = input_.prompt;
    if (!prompt.empty() && all_of(prompt, is_blank_text)) reject("The prompt is empty");
    if (prompt.empty() && context().empty() && !Access::state(input_.queue).has_waiting())
        reject("There is nothing to resume: the history is empty");
    if (const std::string move = change_of_folder(); !move.empty()) tell(Warning{move});
    if (options.audit) {
        Json tools = Json::array();
        for (const ToolSchema& tool : tools_)
            tools.push_back(make_object("name", tool.name, "description", tool.description, "input_schema",
                                        tool.input_schema));
        log.append({meta_entry("settings", "model", model, "system_prompt", whole_system_prompt(options, {}),
                               "tools", std::move(tools))});
    }
    if (!answer_) return;
    for (const std::string& warning : answer_->warnings()) tell(Warning{"In the answer's type, " + warning});
    if (!prompt.empty()) prompt.emplace_back(TextBlock{"\n\n" + answer_->instructions()});
}

std::vector<std::shared_ptr<Workspace>> Run::workspaces() const {
    std::vector<std::shared_ptr<Workspace>> found;
    for (const Effects effects : {Effects::records, Effects::anything, Effects::reads}) {
        for (const Tool& tool : options.tools) {
            const bool is_new = std::find(found.begin(), found.end(), tool.workspace()) == found.end();
            if (tool.effects() == effects && tool.workspace() && is_new) found.push_back(tool.workspace());
        }
    }
    return found;
}

Workspace* Run::workspace() const {
    const std::vector<std::shared_ptr<Workspace>> all = workspaces();
    return all.empty() ? nullptr : all.front().get();
}

// A sentence, or "" if the tools work where they did.
std::string Run::change_of_folder() const {
    const std::string& before = log.tree.facts().folder;
    const std::string now = before.empty() ? "" : folder();
    return now.empty() || now == before
               ? ""
               : concat("The working folder is now ", now, ", and no longer ", before);
}

void Run::let_host_prepare() {
    if (!options.before_turn) return;
    fail_if_cancelled(cancel);
    Turn turn(session_);
    turn.number = turn_;
    turn.usage = result_.usage;
    turn.model = model;
    options.before_turn(turn);
    if (turn.model.empty()) reject("The model's id is empty");
    if (std::exchange(model, turn.model) != turn.model) view = nullptr, max_tokens = 0;
    for (const std::string& text : Access::added(turn)) {
        if (!is_blank(text)) additions_.push_back(message_from(Author::hook, {TextBlock{text}}));
    }
    is_done = turn.stop;
}

void Run::record_additions() {
    for (Message& message : std::exchange(additions_, {})) record(std::move(message));
}

void Run::deliver_queued() {
    fail_if_cancelled(cancel);
    if (!context().empty() && is_paused(context().back())) return;
    const auto model_is_done = [&] { return context().empty() || context().back().role == Role::assistant; };
    while (std::optional<Message> message = Access::state(input_.queue).take(model_is_done())) {
        result_.undelivered.push_back({message->text()});  // until it is in the session
        record(std::move(*message));
        result_.undelivered.pop_back();
        fail_if_cancelled(cancel);
    }
    record_additions();
    if (model_is_done()) record(message_from(Author::library, {TextBlock{continue_prompt}}));
    if (const std::string move = turn_ == 1 ? change_of_folder() : ""; !move.empty()) {
        record(message_from(Author::library, {TextBlock{concat("[", move, ". Its files may differ.]")}}),
               make_object("folder", folder()));
    }
}

// Some servers refuse a request whose input and max_tokens together exceed the window.
Request Run::fitted(Request request) const {
    const std::int64_t size = std::min<std::int64_t>(options.compaction.context_window, 1000000000);
    // A quarter of the free room is left for the error of our estimate.
    const std::int64_t room =
        size > 0 ? std::max((size - measure_context(request)) / 4 * 3, size / 16 + 1) : 0;
    request.max_tokens = lower_limit(static_cast<int>(room), max_tokens);
    return request;
}

bool Run::budget_is_used_up() const {
    return options.budget.tokens > 0 && all_tokens(result_.usage) >= options.budget.tokens;
}

void Run::check_budget_before_retry() {
    if (budget_is_used_up())
        cancel_because(cancel, "Stopped, as failed requests have used up the budget of tokens");
}

void Run::stop_at_limit(EndReason limit, const std::string& message) {
    result_.reason = limit;
    tell(Warning{message});
    fail(ErrorKind::limit, message);
}

void Run::record(Message message, Json facts) {
    for (Block& block : message.content) {
        const auto* text = block.get_if<TextBlock>();
        if (text && message.role == Role::user) block = TextBlock{mend_utf8(text->text)};
    }
    if (message.role == Role::user && log.tree.facts().folder.empty()) {
        if (const std::string here = folder(); !here.empty()) facts["folder"] = here;
    }
    if (message.role == Role::user && message.author == Author::user) {
        recorder.reset();
        has_new_prompt = true;
    }
    std::vector<SessionEntry> entries = entries_for(std::move(message));
    entries.back().data = std::move(facts);
    log.append(std::move(entries));
    tell(MessageEvent{context().back()});
}

void Run::count(const Usage& usage) {
    result_.usage += usage;
    log.spent += usage;
    if (on_usage_) on_usage_(usage);
}

// A callback that throws winds the run down as an abort would, so that the history stays whole.
void Run::tell(const Event& event) {
    try {
        if (input_.on_event) input_.on_event(event);
    } catch (...) {
        if (!callback_error_)
            callback_error_ = {ErrorKind::other, "A callback threw: " + current_error().message};
        cancel.cancel();
    }
}

std::string whole_system_prompt(const AgentOptions& options, const Tree& tree) {
    const std::string prompt =
        options.system_prompt ? *options.system_prompt : default_system_prompt(options.tools);
    return tree.project_context() ? prompt + "\n\n" + *tree.project_context() : prompt;
}

}  // namespace detail

RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input) {
    detail::log_of(session).notes = {};
    return detail::Run(options, session, {input.prompt, input.on_event, input.queue, input.cancel.child()})
        .go();
}

Result<Compaction> compact(const AgentOptions& options, Session& session, const CancelToken& cancel) {
    return detail::guarded([&] {
        detail::Run run(options, session, {{}, nullptr, {}, cancel.child()});
        return compact_now(run);
    });
}

}  // namespace mini_agent
