// agent_tool(), and the running of its sub-agent. delegation.hpp says how a pause passes between the two
// runs.
#include "agent/delegation.hpp"
#include "agent/hooks.hpp"
#include "agent/steps.hpp"
#include "core/shared.hpp"
#include "session/nested_store.hpp"

namespace mini_agent {
namespace detail {

struct TaskArgs {
    std::string task;

    void describe(Params& p) {
        p.required("task", task, "All that the agent needs to know, as it sees nothing of this conversation");
    }
};

// A run that has only finished a paused turn has no reply of its own, so it is taken from the session.
static ToolResult result_of_sub_agent(const RunResult& run, const Messages& context) {
    const std::size_t after_reply = first_unseen(context);
    const std::string words = after_reply == 0 ? "" : context[after_reply - 1].text();
    if (run) return is_blank(words) ? "The sub-agent has ended without an answer." : words;
    std::string text = "The sub-agent has not finished: " + to_string(*run.error);
    if (!is_blank(words)) text += "\nIts last words were:\n" + words;
    return ToolResult::error(std::move(text));
}

ToolResult Delegation::run_sub_agent(const AgentOptions& options, const std::string& task,
                                     const CancelToken& cancel) {
    const char* only_one = "A call can run only one sub-agent, and only until it returns";
    if (is_taken_.exchange(true)) return ToolResult::error(only_one);
    const std::lock_guard lock(mutex_);
    if (is_closed_) return ToolResult::error(only_one);

    const Session session =
        value_or_fail(Session::open(std::make_unique<NestedStore>(parent_.log, store_failure_)));
    LoopInput input;
    if (decision_) {
        pass_decision_on(options, session);
    } else {
        input.prompt = {TextBlock{task}};
    }
    input.on_event = [this](const Event& event) { parent_.tell(SubAgentEvent{call_.id, call_.name, event}); };
    input.cancel = cancel.child();

    const AgentOptions settings = with_parents_settings(options);
    RunResult run;
    run_outside_of_scan(parent_, call_.id, [&] {
        run = Run(settings, session, std::move(input), {nullptr, nullptr, nullptr, &parent_}).go();
    });
    if (run.reason == EndReason::paused) question_ = log_of(session).tree()->wait().question;
    if (question_) return ToolResult::deferred();
    return result_of_sub_agent(run, log_of(session).branch().context());
}

AgentOptions Delegation::with_parents_settings(AgentOptions options) const {
    const AgentOptions& parents = parent_.options;
    if (!options.provider) options.provider = parent_.provider;
    // These refer to the parent's hooks, as a copy would not share what they remember.
    if (!options.approve && parents.approve) options.approve = std::cref(parents.approve);
    if (!options.after_call && parents.after_call) options.after_call = std::cref(parents.after_call);
    options.undo = parents.undo;
    options.journal = parents.journal;
    return options;
}

// The parent's after_call has seen a result already, so only one of the sub-agent's own sees it here.
void Delegation::pass_decision_on(const AgentOptions& options, const Session& session) {
    std::optional<ToolResult> result;
    if (const std::optional<ToolResultBlock>& given = decision_->result) {
        result.emplace(given->content);
        result->images = given->images;
        result->details = given->details;
        result->is_error = given->is_error;
        result->stop = decision_->ends_run;
    }
    AgentOptions own = with_parents_settings(options);
    own.after_call = options.after_call;
    Run step(own, session, {}, {nullptr, nullptr, nullptr, &parent_});
    const std::string question_id = step.log.tree()->wait().question_id;
    decide(step, question_id, std::move(result), decision_->reason_for_denial);
}

// For a tool that is called outside a run.
static ToolResult run_alone(const AgentOptions& options, const std::string& task, const CancelToken& cancel) {
    Session session;
    const RunResult run = run_loop(options, session, {{TextBlock{task}}, nullptr, {}, cancel});
    ToolResult result = result_of_sub_agent(run, session.messages());
    result.usage = run.usage;
    return result;
}

}  // namespace detail

Tool agent_tool(std::string name, std::string description, AgentOptions options) {
    using namespace detail;
    share_hooks_between_copies(options);
    const auto shared = new_shared<const AgentOptions>(std::move(options));
    const auto run = [shared](const TaskArgs& args, const ToolContext& context) {
        if (!context.delegation) return run_alone(*shared, args.task, context.cancel);
        return context.delegation->run_sub_agent(*shared, args.task, context.cancel);
    };
    return with_sub_agent(Tool(std::move(name), std::move(description), run), shared->tools);
}

}  // namespace mini_agent
