// One session of the editor: an agent, and the thread on which it is loaded and its prompts run.
#pragma once

#include "../options/agent_options.hpp"
#include "../sessions/saved_settings.hpp"
#include "../terminal/jobs.hpp"
#include "config.hpp"
#include "questions.hpp"
#include "replay.hpp"
#include "session_files.hpp"
#include "worker.hpp"

namespace acp {

// What all sessions share. It outlives them.
struct Host {
    Options options;
    Rpc rpc;
    ma::CancelToken stop;  // aborts all runs
    Offers offers{};
};

// Its public members are for the thread that reads the editor's messages, and none of them waits. Those that
// take a request answer it, perhaps later.
class Conversation {
public:
    Conversation(Host& host, const std::string& id, std::filesystem::path cwd)
        : host_(host), cwd_(std::move(cwd)), editor_(host.rpc, id, host.offers), config_(host.options) {}
    Conversation(const Conversation&) = delete;
    Conversation& operator=(const Conversation&) = delete;
    ~Conversation() {
        close();
        worker_.add([this] {
            if (parts_) end_jobs_of(*parts_->files);
        });
    }

    // The fields on what the user can choose, for the answers to `session/new` and `session/load`.
    Json describe() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return {{"configOptions", config_.as_options()}, {"modes", config_.as_modes()}};
    }

    // `former` has had the session open, or is null. The sessions that are closing have done so when `closed`
    // is ready.
    void load(const Json& request, std::shared_ptr<Conversation> former, std::shared_future<void> closed) {
        if (former) {
            const std::scoped_lock lock(mutex_, former->mutex_);
            config_ = former->config_;
        }
        worker_.add([this, request, former = std::move(former), closed = std::move(closed)]() mutable {
            closed.wait();
            const bool may_lack_file = former && !former->has_failed_to_load();
            former.reset();
            host_.rpc.guard(request, [&] { answer_load(request, may_lack_file); });
        });
    }

    bool has_failed_to_load() const { return has_failed_to_load_; }

    // A prompt that was cancelled does not count, as the next can wait for its end.
    void require_idle() const {
        if (unanswered_prompts_ > 0 && !newest_run_.cancelled())
            throw RpcError(no_request, "The session is busy with a prompt");
    }

    void prompt(const Json& request, std::vector<ma::Block> content) {
        require_idle();
        newest_run_ = closing_.child();
        ++unanswered_prompts_;
        worker_.add([this, request, content = std::move(content), cancel = newest_run_] {
            host_.rpc.guard(request, [&] { answer_prompt(request, content, cancel); });
        });
    }

    void cancel() const { newest_run_.cancel(); }
    void close() const { closing_.cancel(); }

    // The mode holds from the next call on, and the others from the next prompt on. Returns all options.
    Json choose(const std::string& option, const std::string& value) {
        const std::lock_guard<std::mutex> lock(mutex_);
        config_.choose(option, value);
        if (parts_) save_settings(parts_->agent, config_.settings);
        return config_.as_options();
    }

    Editor& editor() { return editor_; }

private:
    // What there is once the session has a file or a prompt.
    struct Parts {
        Parts(Editor& editor, std::shared_ptr<EditorFiles> workspace, ma::Agent new_agent)
            : files(std::move(workspace)),
              view(editor, *files),
              questions(editor, view),
              agent(std::move(new_agent)) {}

        const std::shared_ptr<EditorFiles> files;
        LiveView view;
        Questions questions;
        ma::Agent agent;
    };

    // ---- All of the following runs on the worker

    void answer_load(const Json& request, bool may_lack_file) {
        try {
            open_and_replay(may_lack_file);
        } catch (...) {
            has_failed_to_load_ = true;
            throw;
        }
        host_.rpc.respond(request, describe());
    }

    void open_and_replay(bool may_lack_file) {
        const std::filesystem::path file = find_session_file(host_.options.session, editor_.session_id);
        if (file.empty() && may_lack_file) return;  // it has had no prompt yet
        if (file.empty()) throw RpcError(not_found, "There is no session " + editor_.session_id);
        ma::Session session = value_or_fail(ma::Session::open(file));
        {
            const std::lock_guard<std::mutex> lock(mutex_);
            config_.take_saved(saved_settings(session));
        }
        start_agent(std::move(session));
        Replay::show(parts_->agent.session(), editor_, *parts_->files, closing_);
        if (const ma::Result<ma::Session> start = start_of_session(file)) show_title(title_of(*start));
        show_context_size();
    }

    // A chat gets its file only with its first prompt.
    void create(const std::vector<ma::Block>& first_prompt) {
        const SessionChoice& choice = host_.options.session;
        ma::Session session;
        try {
            session =
                value_or_fail(ma::Session::open(file_for_new_session(choice, cwd_, editor_.session_id)));
            fail_unless(session.set_property(cwd_property, to_text(cwd_)));
        } catch (const Failure& failure) {
            if (!choice.folder.empty()) throw;
            editor_.warn(std::string("This chat is not saved, so it cannot be undone or loaded. ") +
                         failure.what());
            session = {};
        }
        start_agent(std::move(session));
        show_title(first_line(prompt_in({ma::Role::user, first_prompt})));
    }

    void start_agent(ma::Session session) {
        const std::lock_guard<std::mutex> lock(mutex_);
        const Options& options = host_.options;
        const auto files = std::make_shared<EditorFiles>(make_workspace(options, config_.settings, cwd_),
                                                         editor_, cwd_, options.agent.journal);
        ma::AgentOptions agent = agent_options(options, config_.settings, files);
        agent.undo = !session.path().empty();
        add_project_context(agent, options, cwd_, [this](const std::string& text) { editor_.warn(text); });
        agent.approve = [this](const ma::Approval& approval) {
            parts_->questions.decide(approval, mode(), run_);
        };
        agent.after_call = [this](const ma::ToolUseBlock&, ma::ToolResult& result) {
            parts_->view.end_call(result);
        };
        parts_.emplace(editor_, files, ma::Agent(std::move(agent), std::move(session)));
        parts_->agent.subscribe([this](const ma::Event& event) {
            parts_->view.on_event(event);
            if (event.get_if<ma::TurnEnd>() || event.get_if<ma::Compaction>()) show_context_size();
        });
    }

    Mode mode() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return *config_.settings.mode;
    }

    void apply_config() {
        const std::lock_guard<std::mutex> lock(mutex_);
        save_settings(parts_->agent, config_.settings);
        parts_->agent.set_model(config_.model());
        if (config_.effort == provider_options_.effort) return;
        provider_options_.effort = config_.effort;
        parts_->agent.set_provider(ma::anthropic_provider(provider_options_));
    }

    // The editor may send the next prompt the moment that it has the answer, so the count goes down first.
    void answer_prompt(const Json& request, const std::vector<ma::Block>& content,
                       const ma::CancelToken& cancel) {
        const char* stop_reason = nullptr;
        try {
            stop_reason = run(content, cancel);
        } catch (...) {
            --unanswered_prompts_;
            throw;
        }
        --unanswered_prompts_;
        host_.rpc.respond(request, {{"stopReason", stop_reason}});
    }

    // Returns the stop reason, or throws the error.
    const char* run(const std::vector<ma::Block>& content, const ma::CancelToken& cancel) {
        if (cancel.cancelled()) return "cancelled";
        if (has_failed_to_load_) throw RpcError(not_found, "No session with that id is open");
        if (!parts_) create(content);
        apply_config();
        run_ = cancel;
        parts_->files->begin_prompt();
        std::vector<ma::Message> before = parts_->agent.messages();
        const ma::RunResult result = parts_->agent.prompt(content, cancel);
        const bool was_refused = result.error && result.error->kind == ma::ErrorKind::refusal;
        // Unlike a branch, this leaves the prompt where an undo finds it, with the files that it has changed.
        if (was_refused) fail_unless(parts_->agent.replace_messages(std::move(before)));

        if (cancel.cancelled()) return "cancelled";
        if (result) return "end_turn";
        if (was_refused) return "refusal";
        if (result.reason == ma::EndReason::max_tokens) return "max_tokens";
        if (result.reason == ma::EndReason::max_turns) return "max_turn_requests";
        throw rpc_error_for(*result.error);
    }

    static RpcError rpc_error_for(ma::Error error) {
        if (error.kind == ma::ErrorKind::invalid_argument) return {bad_params, to_string(error)};
        if (error.kind != ma::ErrorKind::auth) return {internal, to_string(error)};
        error.hint =
            "set ANTHROPIC_API_KEY in the environment that the editor gives this agent, or "
            "ANTHROPIC_BASE_URL for another server, and start the agent again";
        return {login_needed, to_string(error)};
    }

    void show_title(const std::string& title) {
        if (!title.empty()) editor_.update("session_info_update", {{"title", printable(title)}});
    }

    // Without a known window, the size at which the context is compacted stands for it.
    void show_context_size() {
        const ma::ContextSize context = parts_->agent.context_size();
        const std::int64_t window = host_.options.agent.compaction.context_window;
        const std::int64_t size = window > 0 ? window : std::max(context.threshold, context.tokens);
        editor_.update("usage_update", {{"used", std::min(context.tokens, size)}, {"size", size}});
    }

    Host& host_;
    const std::filesystem::path cwd_;
    Editor editor_;
    const ma::CancelToken closing_ = host_.stop.child();
    ma::CancelToken newest_run_;  // only the reading thread uses it
    std::atomic<int> unanswered_prompts_{0};
    std::atomic<bool> has_failed_to_load_{false};

    std::mutex mutex_;  // for the config, and for the making of the parts
    Config config_;
    std::optional<Parts> parts_;

    // Only the worker uses these.
    ma::AnthropicOptions provider_options_ = host_.options.provider;
    ma::CancelToken run_;

    Worker worker_;  // the last, so that its jobs end before anything else does
};

}  // namespace acp
