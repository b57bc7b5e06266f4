// The loop of a run.
#include "agent/queue_state.hpp"
#include "agent/steps.hpp"
#include "anthropic/anthropic.hpp"
#include "os/wait.hpp"
#include "provider/context_size.hpp"

namespace mini_agent {
namespace detail {

// Each round takes the step that the log calls for, so a fresh run, a resumed one and one after a crash take
// the same path.
void Run::loop() {
    while (!is_done_ || is_in_turn_) {
        if (!open_calls(context()).empty()) {
            deal_with_open_calls();
        } else if (!input_.prompt.empty()) {
            record(message_from(Author::user, std::exchange(input_.prompt, {})));
        } else if (is_in_turn_) {
            end_turn();
        } else {
            begin_turn();
        }
    }
}

// A call from before this run may have begun already. So it runs only if the log says that it has waited.
void Run::deal_with_open_calls() {
    if (is_in_turn_) return run_calls(*this);
    const Wait wait = log.tree()->wait();
    const bool resumes_pause = wait.question && input_.prompt.empty();
    if (resumes_pause) return finish_paused_turn(wait);
    close_calls(*this);
}

void Run::finish_paused_turn(const Wait& wait) {
    meter_.go_on_from(wait.question->progress);
    if (wait.decision) meter_.add(wait.decision->usage);
    restore_choices_of_host(wait.question->progress);
    const Usage usage_of_reply = context()[first_unseen(context()) - 1].usage;
    run_calls(*this);
    announce_end_of_turn(usage_of_reply);
}

// ---- The end of a turn

void Run::end_turn() {
    const Message& reply = result_.message;
    is_in_turn_ = false;
    announce_end_of_turn(reply.usage);
    if (is_done_) return;
    check_for_endless_replies(reply);
    is_done_ = !has_more_to_do(reply);
}

void Run::announce_end_of_turn(const Usage& usage) {
    log.sync();
    pass_on_warnings();
    tell(TurnEnd{meter_.turn(), usage});
    fail_if_cancelled(cancel);
}

void Run::check_for_endless_replies(const Message& reply) {
    constexpr int max_cut_offs = 3;
    constexpr int max_server_pauses = 10;
    cut_offs_in_a_row_ = is_cut_off(reply) ? cut_offs_in_a_row_ + 1 : 0;
    // The results of its calls tell the model to do less. A final answer has no such second chance.
    const bool is_answer_cut_off = is_cut_off(reply) && !has_calls(reply);
    if (is_answer_cut_off || cut_offs_in_a_row_ == max_cut_offs)
        stop_at_limit(EndReason::max_tokens, "The reply was cut off by " + what_cut_off(reply));

    server_pauses_in_a_row_ = is_paused(reply) ? server_pauses_in_a_row_ + 1 : 0;
    if (server_pauses_in_a_row_ > max_server_pauses)
        fail(ErrorKind::bad_reply, "The server paused its turn more than ", max_server_pauses,
             " times in a row");
}

bool Run::has_more_to_do(const Message& reply) {
    if (has_calls(reply) || is_paused(reply) || Access::state(input_.queue).has_waiting()) return true;
    if (!links_.answer) return false;
    const std::optional<std::string> complaint = links_.answer->complain_about(reply, cancel);
    if (complaint) additions_.push_back(message_from(Author::library, {TextBlock{*complaint}}));
    return complaint.has_value();
}

// ---- Limits

void Run::check_budget_before_retry() {
    if (meter_.spent_budget())
        cancel_because(cancel, "Stopped, as failed requests have used up the budget of tokens");
}

void Run::stop_at_limit(EndReason limit, const std::string& message) {
    result_.reason = limit;
    tell(Warning{message});
    fail(ErrorKind::limit, message);
}

// ---- The start and the end of the run

Run::Run(const AgentOptions& settings, const Session& session, LoopInput given, RunLinks links)
    : options(settings),
      log(log_of(session)),
      carryover(Access::state(session).carryover),
      cancel(given.cancel),
      provider(options.provider ? options.provider : anthropic_provider()),
      session_(session),
      input_(std::move(given)),
      links_(std::move(links)),
      meter_(options.budget, links_.parent ? &links_.parent->meter_ : nullptr),
      toolbox_(options.tools),
      model_(options.model) {
    renew_system_prompt();
    if (carryover.experience.model != model_) carryover.experience = {model_};
}

RunResult Run::go() {
    tell(AgentStart{});
    Result<> outcome = guarded([&] {
        hold_workspaces();
        if (workspace() && !session_.path().empty()) log.tie_file_to(to_path(workspace()->folder()));
        check_start();
        loop();
    });
    meter_.stop_timer();
    held_workspaces_.clear();
    outcome = wind_down(std::move(outcome));
    if (!outcome) report_failure(outcome.error());
    tell(AgentEnd{result_.reason, result_.message.text(), result_.usage});
    Access::state(input_.queue).hand_back(result_.undelivered);
    return std::move(result_);
}

static bool is_blank_text(const Block& block) {
    const auto* text = block.get_if<TextBlock>();
    return text && is_blank(text->text);
}

static SessionEntry settings_entry(const AgentOptions& options) {
    SettingsEntry settings{options.model, whole_system_prompt(options, options.tools, std::nullopt),
                           Json::array()};
    for (const ToolSchema& tool : options.tools.schemas()) {
        settings.tools.push_back(make_object("name", tool.name, "description", tool.description,
                                             "input_schema", tool.input_schema));
    }
    return meta_entry(std::move(settings));
}

void Run::check_start() {
    pass_on_warnings();
    check_tool_definitions(*this);
    if (model_.empty()) reject("The model's id is empty");
    std::vector<Block>& prompt = input_.prompt;
    const bool is_resume = prompt.empty();
    if (!is_resume && all_of(prompt, is_blank_text)) reject("The prompt is empty");
    if (is_resume && context().empty() && !Access::state(input_.queue).has_waiting())
        reject("There is nothing to resume: the history is empty");

    if (const std::string change = change_of_folder(); !change.empty()) tell(Warning{change});
    if (options.audit) log.append({settings_entry(options)});
    if (!links_.answer) return;
    links_.answer->require_checkable_schema();
    for (const std::string& warning : links_.answer->warnings())
        tell(Warning{"In the answer's type, " + warning});
    if (!is_resume) prompt.emplace_back(TextBlock{"\n\n" + links_.answer->instructions()});
}

static bool has_failed_with(const Result<>& outcome, ErrorKind kind) {
    return !outcome && outcome.error().kind == kind;
}

// Leaves the session safe, however the loop has ended. Returns the outcome to report.
Result<> Run::wind_down(Result<> outcome) {
    // Only a budget gives a reason for cancelling. That of a parent's run is on another token.
    const bool has_run_out = has_failed_with(outcome, ErrorKind::aborted) && Access::state(cancel).reason;
    if (has_run_out) outcome = guarded([&] { stop_at_limit(EndReason::budget, cancel_reason(cancel)); });
    retry_unsaved_result(*this);
    const Result<> synced = guarded([&] { log.sync(); });
    const bool was_in_order = outcome || has_failed_with(outcome, ErrorKind::paused);
    if (was_in_order && !synced) outcome = synced;
    pass_on_warnings();
    if (hosts_error_) return *hosts_error_;
    return outcome;
}

void Run::report_failure(const Error& error) {
    result_.error = error;
    const ErrorKind kind = hosts_error_ ? ErrorKind::other : error.kind;
    // A host's provider may give that kind too, and then stop_at_limit() has named no limit.
    const bool is_own_limit = kind == ErrorKind::limit && result_.reason != EndReason::completed;
    if (is_own_limit) return;
    if (kind == ErrorKind::aborted) {
        result_.reason = EndReason::aborted;
    } else if (kind == ErrorKind::paused) {
        result_.reason = EndReason::paused;
    } else {
        result_.reason = EndReason::error;
        tell(ErrorEvent{error});
    }
}

// ---- What the steps share

void Run::record(Message message, PromptNotes notes) {
    if (message.role == Role::user) {
        for (Block& block : message.content) {
            if (const auto* text = block.get_if<TextBlock>()) block = TextBlock{mend_utf8(text->text)};
        }
        if (log.branch().facts().folder.empty()) notes.folder = folder();
        if (message.author == Author::user) recording = {nullptr, true, nullptr};
    }
    std::vector<SessionEntry> entries = entries_for(std::move(message));
    write_into(entries.back(), std::move(notes));
    Access::state(session_).append_messages(std::move(entries));
    tell(MessageEvent{context().back()});
}

void Run::record_additions() {
    for (Message& message : std::exchange(additions_, {})) record(std::move(message));
}

void Run::pass_on_warnings() {
    for (const std::string& warning : log.warnings(carryover.warnings_told)) {
        ++carryover.warnings_told;
        tell(Warning{warning});
    }
}

void Run::count(const Usage& usage) {
    result_.usage += usage;
    log.add_cost(usage);
    meter_.add(usage);
    if (links_.on_usage) links_.on_usage(usage);
    if (links_.parent) links_.parent->count(usage);
}

// A callback that throws winds the run down as an abort would, so that the history stays whole.
void Run::tell(const Event& event) {
    try {
        if (input_.on_event) input_.on_event(event);
    } catch (...) {
        if (!hosts_error_) hosts_error_ = {ErrorKind::other, "A callback threw: " + current_error().message};
        cancel.cancel();
    }
}

// Some servers reject a request whose input and max_tokens together exceed the window.
Request Run::fitted(Request request) const {
    request.max_tokens = concessions.max_tokens;
    const std::int64_t window = std::min<std::int64_t>(options.compaction.context_window, 1000000000);
    if (window <= 0) return request;
    // A quarter of the free room is left for the error of our estimate.
    const std::int64_t room = (window - measure_context(request)) / 4 * 3;
    const std::int64_t least_room = window / 16 + 1;
    request.max_tokens = lower_limit(request.max_tokens, static_cast<int>(std::max(room, least_room)));
    return request;
}

Progress Run::progress() const {
    Progress progress;
    meter_.save_into(progress);
    toolbox_.save_into(progress);
    if (model_ != options.model) progress.model = model_;
    return progress;
}

void Run::hold_workspaces() {
    for (const std::shared_ptr<Workspace>& one : workspaces()) held_workspaces_[one.get()] = one->hold();
}

Workspace* Run::workspace() const {
    const std::vector<std::shared_ptr<Workspace>> all = workspaces();
    return all.empty() ? nullptr : all.front().get();
}

std::string Run::folder() const {
    Workspace* own = workspace();
    return own ? mend_utf8(own->folder()) : "";
}

// A sentence, or "" if the tools work where they did.
std::string Run::change_of_folder() const {
    const std::string& before = log.branch().facts().folder;
    if (before.empty()) return "";
    const std::string now = folder();
    if (now.empty() || now == before) return "";
    return concat("The working folder is now ", now, ", and no longer ", before);
}

void Run::renew_system_prompt() {
    system_prompt_ = whole_system_prompt(options, tools(), log.project_context());
}

std::string whole_system_prompt(const AgentOptions& options, const Tools& tools,
                                const std::optional<std::string>& project_context) {
    std::string prompt = options.system_prompt ? *options.system_prompt : default_system_prompt(tools);
    if (project_context) prompt += "\n\n" + *project_context;
    return prompt;
}

}  // namespace detail

RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input) {
    detail::Access::state(session).carryover.experience = {};  // each call may bring another provider
    detail::Run run(options, session, {input.prompt, input.on_event, input.queue, input.cancel.child()});
    return run.go();
}

Result<Compaction> compact(const AgentOptions& options, Session& session, const CancelToken& cancel) {
    return detail::guarded([&] {
        detail::Run run(options, session, {{}, nullptr, {}, cancel.child()});
        return compact_now(run);
    });
}

}  // namespace mini_agent
