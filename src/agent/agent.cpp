#include "agent/agent.hpp"

#include <atomic>

#include "agent/hooks.hpp"
#include "agent/steps.hpp"
#include "anthropic/anthropic.hpp"
#include "core/shared.hpp"
#include "provider/context_size.hpp"

namespace mini_agent {

struct Agent::State : std::enable_shared_from_this<State> {
    struct Subscriber {
        explicit Subscriber(EventSink sink) : callback(std::move(sink)) {}
        EventSink callback;
        std::atomic<bool> active{true};
    };
    using Subscribers = std::vector<std::shared_ptr<Subscriber>>;

    // Runs `work` with the options of this moment, unless other work is running.
    template <class F>
    auto exclusively(const CancelToken& cancel, F work) {
        const std::shared_ptr<State> alive = shared_from_this();  // a callback may destroy the Agent
        return detail::guarded([&] {
            std::unique_lock lock(mutex);
            if (running) detail::fail(ErrorKind::busy, "The agent is busy with another run");
            const AgentOptions current = options;
            const CancelToken token = running.emplace(cancel.child());
            lock.unlock();
            struct Release {
                State& state;
                ~Release() {
                    const std::lock_guard<std::mutex> guard(state.mutex);
                    state.running.reset();
                }
            } const release{*this};
            return work(current, token);
        });
    }

    RunResult run(std::vector<Block> prompt, const CancelToken& cancel,
                  detail::AnswerCheck* answer = nullptr) {
        Result<RunResult> result =
            exclusively(cancel, [&](const AgentOptions& current, const CancelToken& token) {
                const auto on_event = [this](const Event& event) { tell(event); };
                detail::Run one(current, session, {std::move(prompt), on_event, queue, token}, links(answer));
                return one.go();
            });
        if (!result) return {EndReason::error, {}, {}, result.error()};
        return std::move(*result);
    }

    RunResult run_for_answer(std::vector<Block> prompt, detail::AnswerCheck check,
                             const CancelToken& cancel) {
        RunResult result = run(std::move(prompt), cancel, &check);
        if (result && check.answer()) {
            result.answer = *check.answer();
        } else if (result) {
            result.reason = EndReason::error;
            result.error = Error{ErrorKind::bad_reply, "A tool or a hook ended the run before its answer"};
        }
        return result;
    }

    detail::RunLinks links(detail::AnswerCheck* answer) {
        return {[this](const Usage& more) { count(more); }, answer, &is_destroyed};
    }

    // For work beside the runs. Its events follow what is in the session already, so a callback that throws
    // cannot undo that.
    template <class F>
    auto between_runs(const CancelToken& cancel, F work) {
        return exclusively(cancel, [&](const AgentOptions& current, const CancelToken& token) {
            const auto sink = [&](const Event& event) { (void)detail::guarded([&] { tell(event); }); };
            detail::Run step(current, session, {{}, sink, {}, token}, links(nullptr));
            return work(step);
        });
    }

    // Every subscriber gets the event, even if one before it throws.
    void tell(const Event& event) {
        std::unique_lock lock(mutex);
        const std::shared_ptr<const Subscribers> current = subscribers;
        lock.unlock();
        std::exception_ptr first;
        for (const auto& subscriber : *current) {
            try {
                if (subscriber->active) subscriber->callback(event);
            } catch (...) {
                if (!first) first = std::current_exception();
            }
        }
        if (first) std::rethrow_exception(first);
    }

    // Changes a copy, and lets go of the old value outside the lock: destructors of the host's may run.
    template <class F>
    void change_subscribers(F change) {
        std::shared_ptr<const Subscribers> old;
        const std::lock_guard lock(mutex);
        auto changed = detail::new_shared<Subscribers>(*subscribers);
        change(*changed);
        old = std::exchange(subscribers, std::move(changed));
    }

    template <class F>
    void change_options(F change) {
        Tools old;
        const std::lock_guard lock(mutex);
        old = options.tools;
        change(options);
    }

    void count(const Usage& more) {
        const std::lock_guard lock(mutex);
        usage += more;
    }

    State(AgentOptions initial, Session history) : options(std::move(initial)), session(std::move(history)) {}

    std::mutex mutex;  // for the next four
    AgentOptions options;
    std::shared_ptr<const Subscribers> subscribers = detail::new_shared<Subscribers>();
    std::optional<CancelToken> running;
    Usage usage;

    Session session;
    MessageQueue queue;
    std::atomic<bool> is_destroyed{false};  // the Agent is, while a run keeps this state alive
};

Agent::Agent(AgentOptions options, Session session, const Json* /*same_version*/) {
    if (!options.provider) options.provider = anthropic_provider();
    detail::share_hooks_between_copies(options);
    state_ = detail::new_shared<State>(std::move(options), std::move(session));
}

Agent::Agent(Agent&& other) noexcept = default;

Agent& Agent::operator=(Agent&& other) noexcept {
    Agent old(std::move(other));
    std::swap(state_, old.state_);
    return *this;
}

// A run is still going on only if its own callback or tool is destroying the agent.
Agent::~Agent() {
    if (!state_) return;
    state_->is_destroyed = true;
    const std::lock_guard lock(state_->mutex);
    if (state_->running) state_->running->cancel();
    for (const auto& subscriber : *state_->subscribers) subscriber->active = false;
}

RunResult Agent::prompt(std::string text, const CancelToken& cancel) {
    return state_->run({TextBlock{std::move(text)}}, cancel);
}

RunResult Agent::prompt(std::vector<Block> content, const CancelToken& cancel) {
    return content.empty() ? prompt("", cancel) : state_->run(std::move(content), cancel);
}

Result<Json> Agent::prompt_for_json(std::vector<Block> content, detail::Schemas schemas,
                                    const CancelToken& cancel) {
    const MessageQueue queue = state_->queue;
    const RunResult run =
        state_->run_for_answer(std::move(content), detail::AnswerCheck(std::move(schemas)), cancel);
    // There is no RunResult to hand them back in, so they wait for the next run.
    for (const QueuedMessage& left : run.undelivered) {
        if (!left.cancelled) queue.follow_up(left.text);
    }
    if (run) return run.answer;
    Error error = *run.error;
    if (error.kind == ErrorKind::limit) error.type = json_name(run.reason);
    error.usage = run.usage;
    return error;
}

RunResult Agent::resume(const CancelToken& cancel) { return state_->run({}, cancel); }

RunResult Agent::prompt_json(std::vector<Block> content, AnswerSchema wanted, const CancelToken& cancel) {
    if (content.empty()) content.emplace_back(TextBlock{});  // an empty prompt, which is not a resume
    return state_->run_for_answer(std::move(content), detail::AnswerCheck(std::move(wanted)), cancel);
}

RunResult Agent::resume_json(AnswerSchema wanted, const CancelToken& cancel) {
    return state_->run_for_answer({}, detail::AnswerCheck(std::move(wanted)), cancel);
}

void Agent::steer(std::string text) { state_->queue.steer(std::move(text)); }

void Agent::follow_up(std::string text) { state_->queue.follow_up(std::move(text)); }

void Agent::abort() {
    const std::lock_guard lock(state_->mutex);
    if (state_->running) state_->running->cancel();
}

std::function<void()> Agent::subscribe(EventSink callback) {
    const auto subscriber = detail::new_shared<State::Subscriber>(std::move(callback));
    if (subscriber->callback)
        state_->change_subscribers([&](State::Subscribers& list) { list.push_back(subscriber); });
    return [weak_state = std::weak_ptr(state_), weak_subscriber = std::weak_ptr(subscriber)] {
        const auto state = weak_state.lock();
        const auto leaving = weak_subscriber.lock();
        if (!state || !leaving) return;
        leaving->active = false;
        state->change_subscribers([&](State::Subscribers& list) {
            list.erase(std::remove(list.begin(), list.end(), leaving), list.end());
        });
    };
}

void Agent::set_model(std::string model) {
    state_->change_options([&](AgentOptions& options) { options.model = std::move(model); });
}

void Agent::set_provider(std::shared_ptr<Provider> provider) {
    if (!provider) provider = anthropic_provider();
    // The old one is let go outside the lock.
    state_->change_options([&](AgentOptions& options) { options.provider.swap(provider); });
}

void Agent::set_system_prompt(std::optional<std::string> system_prompt) {
    state_->change_options([&](AgentOptions& options) { options.system_prompt = std::move(system_prompt); });
}

void Agent::set_tools(Tools tools) {
    state_->change_options([&](AgentOptions& options) { options.tools = std::move(tools); });
}

void Agent::add_tool(Tool tool) {
    state_->change_options([&](AgentOptions& options) { options.tools.add(std::move(tool)); });
}

std::vector<Message> Agent::messages() const { return state_->session.messages(); }

Result<> Agent::replace_messages(std::vector<Message> messages) {
    return state_->exclusively(
        {}, [&](auto&&...) { detail::value_or_fail(state_->session.replace_messages(std::move(messages))); });
}

Result<std::string> Agent::append_custom(Json data) { return state_->session.append_custom(std::move(data)); }

Result<> Agent::set_property(const std::string& name, Json value) {
    return state_->session.set_property(name, std::move(value));
}

Result<> Agent::branch(const std::string& id) {
    return state_->exclusively({}, [&](auto&&...) { detail::value_or_fail(state_->session.branch(id)); });
}

Result<Compaction> Agent::compact(const CancelToken& cancel) {
    return state_->between_runs(cancel, detail::compact_now);
}

Result<Undone> Agent::undo(const CancelToken& cancel) { return undo_with({}, cancel); }

Result<Undone> Agent::undo_with(const UndoOptions& options, const CancelToken& cancel) {
    return state_->between_runs(cancel, [&](detail::Run& run) { return undo_prompt(run, options); });
}

Result<Undone> Agent::redo(const UndoOptions& options, const CancelToken& cancel) {
    return state_->between_runs(cancel, [&](detail::Run& run) { return redo_prompt(run, options); });
}

Result<> Agent::allow(const std::string& id) {
    return state_->between_runs({}, [&](detail::Run& run) { decide(run, id, std::nullopt); });
}

Result<> Agent::deny(const std::string& id, const std::string& reason) {
    return state_->between_runs({},
                                [&](detail::Run& run) { decide(run, id, detail::denial(reason), reason); });
}

Result<> Agent::answer(const std::string& id, ToolResult result) {
    return state_->between_runs({}, [&](detail::Run& run) { decide(run, id, std::move(result)); });
}

const Session& Agent::session() const { return state_->session; }

ContextSize Agent::context_size() const {
    std::unique_lock lock(state_->mutex);
    const AgentOptions options = state_->options;
    lock.unlock();
    const auto tree = detail::log_of(state_->session).tree();
    const std::string system_prompt =
        detail::whole_system_prompt(options, options.tools, tree->project_context());
    const std::vector<ToolSchema> tools = options.tools.schemas();
    ContextSize size;
    size.tokens = detail::measure_context({options.model, system_prompt, tree->branch().context(), tools});
    if (options.compaction.enabled) size.threshold = detail::compaction_threshold(options.compaction);
    return size;
}

Usage Agent::usage() const {
    const std::lock_guard lock(state_->mutex);
    return state_->usage;
}

}  // namespace mini_agent
