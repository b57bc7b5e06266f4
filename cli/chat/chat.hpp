// The program's usual work: from the first prompt to the exit status.
#pragma once

#include "../sessions/open.hpp"
#include "input.hpp"
#include "runner.hpp"

class Chat {
public:
    explicit Chat(Options options)
        : options_(std::move(options)),
          input_(InputReader::read(options_)),
          was_told_to_wait_(options_.is_interactive) {
        const bool may_talk = options_.action == Action::chat && !options_.settings.pauses.value_or(false);
        if (may_talk && !input_.prompt && is_terminal(0)) options_.is_interactive = true;
        console_ = std::make_shared<Console>(options_.is_interactive);
    }

    // Returns the exit status.
    int run() {
        open_session();
        queue_first_tasks();
        watch_signals_and_input();
        while (const std::optional<Task> task = console_->next_task(offers_resume_)) carry_out(*task);
        warn_if_folder_has_moved();
        return console_->signal() != 0 ? 128 + console_->signal() : status_;
    }

private:
    // ---- The session

    // A new session is made only for its first prompt. An empty one would hide the last from -c and --undo.
    void open_session() {
        std::optional<ma::Session> session = open_session_to_continue(options_);
        if (options_.decides() && session->waiting().empty())
            fail("No call waits in " + to_text(session->path()));
        const Settings saved = session ? settings_of(*session) : Settings();
        settings_ = options_.settings.or_else(saved);
        // Whoever decides from outside a terminal wants the next question saved too.
        if (options_.decides() && !options_.settings.pauses) settings_.pauses = true;
        check_sandbox_flags(options_, settings_);
        if (!session) return;
        runner_.emplace(options_, settings_, console_, std::move(*session));
        if (!options_.is_quiet) show_kept_settings(saved, options_);
    }

    // A call that waits shows that the session asks, even if another program or release has saved it.
    static Settings settings_of(const ma::Session& session) {
        Settings saved = saved_settings(session);
        if (!saved.mode && !session.waiting().empty()) {
            saved.mode = Mode::ask;
            saved.pauses = true;
        }
        return saved;
    }

    ma::Session create_session() const {
        const SessionChoice& choice = options_.session;
        if (!choice.is_saved) return {};
        try {
            return value_or_fail(ma::Session::create(session_folder(choice)));
        } catch (const Failure& failure) {
            const bool is_asked_for = choice.continues || choice.is_new || settings_.pauses.value_or(false);
            if (is_asked_for) throw;
            warn(std::string("This run is not saved, so it cannot be undone or resumed. ") + failure.what());
            return {};
        }
    }

    void warn_if_folder_has_moved() const {
        const bool is_in_own_folder = options_.session.folder.empty() && options_.session.file.empty();
        if (!runner_ || !is_in_own_folder || runner_->session().path().empty()) return;
        const std::filesystem::path file = runner_->session().path();
        std::error_code is_gone;
        if (own_session_folder(std::filesystem::current_path(is_gone)) != file.parent_path())
            warn("The folder has moved, so in place of -c give --session " + to_text(file));
    }

    // ---- The start

    void queue_first_tasks() {
        if (options_.action == Action::compact) console_->send(Task::Kind::compact);
        if (options_.decides()) {
            runner_->save_decision();
            console_->send(Task::Kind::resume);
        } else if (input_.prompt) {
            console_->send(*input_.prompt);
        } else if (!input_.attachments.empty()) {
            if (!options_.is_interactive) console_->send("Describe what is attached.");
        } else if (options_.action == Action::chat) {
            start_without_prompt();
        }
    }

    void start_without_prompt() {
        const bool has_history = runner_ && !runner_->session().leaf().empty();
        if (has_history && is_unfinished(runner_->session())) {
            if (was_told_to_wait_) return offer_resume();
            return console_->send(Task::Kind::resume);
        }
        if (options_.is_interactive) return;
        if (has_history) return note("The session has no unfinished run. To go on with it, give a prompt.");
        console_->send("What files are in the current directory?");
    }

    void watch_signals_and_input() {
        SignalActions actions;
        actions.interrupt = [console = console_](int number) { return console->on_signal(number); };
        actions.suspend = [](const std::function<void()>& stop) { screen().suspend(stop); };
        actions.redraw = [] { screen().redraw(); };
        watch_signals(actions);
        if (options_.is_interactive) Console::watch_input(console_);
        is_input_settled_ = options_.is_interactive || options_.reads_input || warn_of_unread_input();
    }

    // ---- The runs

    void carry_out(const Task& task) {
        if (!runner_) runner_.emplace(options_, settings_, console_, create_session());
        offers_resume_ = false;
        if (task.kind == Task::Kind::compact) {
            status_ = runner_->compact(task.cancel);
            return;
        }
        const bool is_resume = task.kind == Task::Kind::resume;
        const ma::RunResult run =
            is_resume ? runner_->resume(task.cancel) : runner_->prompt(content_of(task), task.cancel);
        status_ = run ? exit_completed : exit_status_for(*run.error);
        // A slow writer may have had nothing for us at the start.
        if (!is_input_settled_) is_input_settled_ = warn_of_unread_input();
        if (options_.is_interactive && is_worth_resuming(run)) offer_resume();
    }

    // The attachments go with the first prompt.
    std::vector<ma::Block> content_of(const Task& task) {
        std::vector<ma::Block> content = std::exchange(input_.attachments, {});
        content.insert(content.begin(), ma::TextBlock{task.text});
        return content;
    }

    // After Ctrl-C, a stray Enter must not start again what the user has stopped.
    bool is_worth_resuming(const ma::RunResult& run) const {
        if (status_ != exit_error && status_ != exit_limit) return false;
        return run.error->kind != ma::ErrorKind::refusal && is_unfinished(runner_->session());
    }

    void offer_resume() {
        offers_resume_ = true;
        if (is_terminal(0)) note("[The run is unfinished. Press Enter to go on with it.]", Colour::yellow);
    }

    Options options_;
    FirstInput input_;
    const bool was_told_to_wait_;  // by -i, as against a terminal that gets it unasked
    std::shared_ptr<Console> console_;
    Settings settings_;
    std::optional<Runner> runner_;
    bool offers_resume_ = false;
    bool is_input_settled_ = false;  // it is read, or the user knows that it is not
    ExitStatus status_ = exit_completed;
};
