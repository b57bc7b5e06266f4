// An agent: its settings, its session, and the means to steer and watch its runs.
#pragma once

#include "agent/loop.hpp"
#include "agent/undo.hpp"

namespace mini_agent {

// How full the context is, in tokens.
struct ContextSize {
    std::int64_t tokens = 0;     // the server's last count, plus an estimate of what has come since
    std::int64_t threshold = 0;  // the size above which it is compacted; 0 if compaction is off
};

// What a typed answer must be like, where that is known only at run time.
struct AnswerSchema {
    // A JSON Schema. The library checks the same keywords as in a tool's schema.
    Json schema{};
    // Checks the rest, on the prompting thread, and returns what the model is to be told, or "" for a good
    // answer. If it throws, the run ends with an error. Without it, a schema with other keywords is refused.
    std::function<std::string(const Json& answer, const CancelToken& cancel)> check{};
};

// Every member is safe from any thread and from inside a callback. There is one run at a time: during it,
// prompt(), resume(), compact(), undo(), redo(), branch() and replace_messages() fail with ErrorKind::busy.
// A callback or a tool may also destroy it. That aborts the run, and no callback or hook is called after it;
// a result that after_call has then not seen is withheld. Do not destroy or move it while another thread is
// inside a member.
class Agent {
public:
    // Takes over the session. It cannot fail: a bad setting is the error of the first run.
    explicit Agent(AgentOptions options = {}, Session session = {})
        : Agent(std::move(options), std::move(session), static_cast<const Json*>(nullptr)) {}
    Agent(Agent&& other) noexcept;
    Agent& operator=(Agent&& other) noexcept;
    ~Agent();

    // Sends the prompt, and runs the model's calls until it is done. It blocks, and callbacks and tools run
    // on this thread. Cancelling `cancel` aborts the run, even from a signal handler or before the run has
    // begun. abort() leaves that token alone. Once the prompt is saved, it stays in the history however the
    // run ends, and resume() tries again. If the agent was busy or the prompt could not be saved, call
    // prompt() again.
    RunResult prompt(std::string text, const CancelToken& cancel = {});
    RunResult prompt(std::vector<Block> content, const CancelToken& cancel = {});
    // Runs like prompt(), and reads the run's last reply as a T, which is any type that a tool's parameter
    // can have. After a bad answer the model gets two more turns, and then this fails with
    // ErrorKind::bad_reply. It also fails if the run ends without an answer, as by `stop`, or by a limit,
    // which the error's `type` names. Its `usage` is that of the whole run. There is no RunResult to hand
    // queued messages back in: those that the run does not reach become follow-ups for the next run, and
    // those that steer() has cancelled are dropped.
    template <class T>
    Result<T> prompt_as(std::string text, const CancelToken& cancel = {}) {
        return prompt_as<T>(std::vector<Block>{TextBlock{std::move(text)}}, cancel);
    }
    template <class T>
    Result<T> prompt_as(const std::vector<Block>& content, const CancelToken& cancel = {}) {
        return run_for<T>(content.empty() ? std::vector<Block>{TextBlock{}} : content, cancel);
    }
    // Goes on without a new prompt, after a pause, an error, an abort, a limit or a crash. If the model spoke
    // last, it adds the user message "Continue." It fails if the history is empty.
    RunResult resume(const CancelToken& cancel = {});
    // The same, for a run that prompt_as<T>() began.
    template <class T>
    Result<T> resume_as(const CancelToken& cancel = {}) {
        return run_for<T>({}, cancel);
    }

    // These two are like prompt_as() and resume_as(), but take a schema. The value is in RunResult::answer.
    RunResult prompt_json(std::vector<Block> content, AnswerSchema wanted, const CancelToken& cancel = {});
    RunResult resume_json(AnswerSchema wanted, const CancelToken& cancel = {});

    // These decide on a call in session().waiting(), by its id or that of its `call`. They save that and run
    // nothing, so call resume() next. Until then a later decision takes the place of an earlier one. They
    // fail if no such call waits, and during a run. after_call sees a result here, on this thread.
    Result<> allow(const std::string& id);
    Result<> deny(const std::string& id, const std::string& reason = "");
    Result<> answer(const std::string& id, ToolResult result);

    // Queues text for the model's next turn, and cancels the follow-ups that are waiting. Between runs, the
    // text waits for the next run. It never blocks.
    void steer(std::string text);
    // Does the same for when the run would otherwise end, and cancels nothing.
    void follow_up(std::string text);
    // Ends the current run or compaction within about 100 ms. Does nothing while idle.
    void abort();

    // Has `callback` called with every event, on the prompting thread. If the callback throws, the run ends
    // with an error. Call the returned function to unsubscribe, which is safe even after the agent is gone.
    // Unsubscribing does not wait for a callback that is running on another thread.
    std::function<void()> subscribe(EventSink callback);
    // Subscribes to one kind of event. The callback takes a const T&.
    template <class T, class F>
    std::function<void()> on(F callback) {
        return subscribe([call = std::move(callback)](const Event& event) mutable {
            if (const T* value = event.get_if<T>()) call(*value);
        });
    }

    // These change the agent's options from the next run on. add_tool() replaces a tool of the same name.
    void set_model(std::string model);
    void set_provider(std::shared_ptr<Provider> provider);
    void set_system_prompt(std::optional<std::string> system_prompt);
    void set_tools(Tools tools);
    void add_tool(Tool tool);
    template <class F>
    void add_tool(std::string name, std::string description, F function) {
        add_tool(Tool(std::move(name), std::move(description), std::move(function)));
    }

    // Gives a copy of the context: the messages that the model sees.
    std::vector<Message> messages() const;
    // Makes `messages` the context. See Session::replace_messages().
    Result<> replace_messages(std::vector<Message> messages);
    // Saves an entry of your own, which is never sent, and returns its id.
    Result<std::string> append_custom(Json data);
    // See Session::set_property().
    Result<> set_property(const std::string& name, Json value);
    // Goes back to just after the message or entry with that id, or for "" to the start.
    Result<> branch(const std::string& id);
    // Takes back the newest prompt: the conversation, and the files that its calls have changed. It needs
    // AgentOptions::undo, and is whole or changes nothing. It fails with ErrorKind::conflict if someone else
    // has changed one of those files. If it is killed, the next undo finishes its work.
    Result<Undone> undo(const CancelToken& cancel = {});
    // As a template, it leaves undo({}) to the function above.
    template <class = void>
    Result<Undone> undo(const UndoOptions& options, const CancelToken& cancel = {}) {
        return undo_with(options, cancel);
    }
    // Takes back the newest undo in the same way. It works until the next prompt.
    Result<Undone> redo(const UndoOptions& options = {}, const CancelToken& cancel = {});
    // Summarises the older messages now. It blocks, and on failure nothing has changed.
    Result<Compaction> compact(const CancelToken& cancel = {});

    // The agent's session, for reading. The reference is valid as long as the agent.
    const Session& session() const;
    // The tokens of all runs and compactions of this object. session().usage() also has earlier ones.
    Usage usage() const;
    // Says how full the context is, without asking the server.
    ContextSize context_size() const;

private:
    // Json's version is part of this one's name, so files that were built with different ones fail to link,
    // where they would otherwise crash.
    Agent(AgentOptions options, Session session, const Json* same_version);
    Result<Undone> undo_with(const UndoOptions& options, const CancelToken& cancel);
    Result<Json> prompt_for_json(std::vector<Block> content, detail::Schemas schemas,
                                 const CancelToken& cancel);

    template <class T>
    Result<T> run_for(const std::vector<Block>& content, const CancelToken& cancel) {
        const Result<Json> json = prompt_for_json(content, Params::schemas_of<T>(), cancel);
        if (!json) return json.error();
        T value{};
        Params::read(*json, value);
        return Result<T>(std::move(value));
    }

    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace mini_agent
