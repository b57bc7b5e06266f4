// An agent on a session, with all that shows its runs and asks about its calls.
#pragma once

#include "../options/agent_options.hpp"
#include "../sessions/saved_settings.hpp"
#include "../terminal/approver.hpp"
#include "../terminal/call_log.hpp"
#include "../terminal/display.hpp"
#include "../terminal/jobs.hpp"
#include "../terminal/printer.hpp"
#include "notes.hpp"

inline ExitStatus exit_status_for(const ma::Error& error) {
    switch (error.kind) {
        case ma::ErrorKind::aborted: return exit_completed;  // unless a signal has a status of its own
        case ma::ErrorKind::invalid_argument: return exit_bad_usage;
        case ma::ErrorKind::limit: return exit_limit;
        case ma::ErrorKind::paused: return exit_paused;
        default: return exit_error;
    }
}

class Runner {
public:
    // `options` outlives it. It saves the settings in the session.
    Runner(const Options& options, const Settings& settings, std::shared_ptr<Console> console,
           ma::Session session)
        : options_(options),
          console_(std::move(console)),
          is_user_at_keyboard_(options.is_interactive && is_terminal(0)),
          has_display_(is_terminal(2) && !options.is_quiet && !options.prints_json),
          workspace_(make_workspace(options, settings, {})),
          agent_options_(options_for(settings, session)),
          display_(agent_options_.tools),
          approver_(console_, agent_options_.tools, settings.mode.value_or(Mode::no_ask),
                    settings.pauses.value_or(false) && !is_user_at_keyboard_),
          agent_(agent_options_, std::move(session)) {
        agent_.subscribe(Printer({options.prints_json, options.is_quiet, options.provider.show_thinking}));
        if (has_display_) {
            agent_.subscribe([this](const ma::Event& event) { display_.on_event(event); });
            show_last_exchange(agent_.session(), agent_options_.model);
        } else if (!options.is_quiet) {
            agent_.subscribe(CallLog());
        }
        agent_.on<ma::AgentEnd>([this](const ma::AgentEnd&) { console_->on_run_end(); });
        save_settings(agent_, settings);
        console_->attach(&agent_);
    }
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;
    ~Runner() {
        end_jobs_of(*workspace_);
        console_->attach(nullptr);
    }

    const ma::Session& session() const { return agent_.session(); }

    // --allow and --deny
    void save_decision() {
        const std::string id = session().waiting().at(0).id;
        const bool allows = options_.action == Action::allow;
        fail_unless(allows ? agent_.allow(id) : agent_.deny(id, options_.reason_for_denial));
    }

    ma::RunResult prompt(std::vector<ma::Block> content, const ma::CancelToken& cancel) {
        display_.cancel = cancel;
        return report(agent_.prompt(std::move(content), cancel));
    }

    ma::RunResult resume(const ma::CancelToken& cancel) {
        display_.cancel = cancel;
        for (const ma::WaitingCall& waiting : session().waiting()) {
            const bool needs_approval = !waiting.is_decided && !waiting.needs_result;
            if (needs_approval && is_user_at_keyboard_)
                fail_unless(approver_.decide_waiting(agent_, waiting, cancel));
        }
        return report(agent_.resume(cancel));
    }

    ExitStatus compact(const ma::CancelToken& cancel) {
        const ma::Result<ma::Compaction> done = agent_.compact(cancel);
        screen().set_status("");
        if (!done) {
            note("Error: " + to_string(done.error()), Colour::red);
            return exit_status_for(done.error());
        }
        const bool has_done_nothing =
            all_tokens(done->usage) == 0 && done->tokens_after == done->estimated_tokens;
        if (!options_.is_quiet)
            note(has_done_nothing ? "[There is nothing to summarise yet]" : tokens_line(done->usage),
                 Colour::dim);
        return exit_completed;
    }

private:
    // The hook is not called before the constructor has ended.
    ma::AgentOptions options_for(const Settings& settings, const ma::Session& session) {
        ma::AgentOptions agent = agent_options(options_, settings, workspace_);
        agent.undo = !session.path().empty();
        // A run that has paused sends the same requests as one that has not.
        if (!options_.decides()) add_project_context(agent, options_, {}, warn);
        if (settings.mode.value_or(Mode::no_ask) == Mode::no_ask) return agent;
        agent.approve = [this](const ma::Approval& approval) {
            const bool has_asked = approver_.decide(approval);
            if (has_asked && has_display_) display_.on_asked();
        };
        return agent;
    }

    ma::RunResult report(ma::RunResult run) {
        if (run.reason == ma::EndReason::paused) show_pause(session().waiting().at(0));
        show_end_of_run(run, options_.is_quiet);
        const bool was_refused = run.error && run.error->kind == ma::ErrorKind::refusal;
        if (was_refused && !session().path().empty())
            note("To go on without it, give that entry to --branch, or start a new session.");
        if (has_display_ && all_tokens(run.usage) > 0)
            show_context_size(agent_.context_size(), agent_options_.compaction.context_window);
        for (const ma::QueuedMessage& late : run.undelivered) {
            if (run.reason == ma::EndReason::aborted) {
                note("[Not sent] " + late.text);
            } else {
                console_->send(late.text);
            }
        }
        return run;
    }

    void show_pause(const ma::WaitingCall& waiting) const {
        std::string advice = "Go on with --allow or --deny TEXT";
        if (options_.widens_sandbox()) advice += ", and give --writable and --network again";
        note("[Paused] " + waiting.call.name + " waits. " + advice + ".", Colour::yellow);
        approver_.show(waiting);
    }

    const Options& options_;
    const std::shared_ptr<Console> console_;
    const bool is_user_at_keyboard_;  // if so, a session that would pause asks instead
    const bool has_display_;
    const std::shared_ptr<ma::Workspace> workspace_;
    const ma::AgentOptions agent_options_;
    Display display_;
    Approver approver_;
    ma::Agent agent_;
};
