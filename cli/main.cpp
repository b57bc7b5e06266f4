// The command-line agent, on the public API alone. `make` builds it to build/mini-agent.
#include "acp/serve.hpp"
#include "chat/input.hpp"
#include "options/agent_options.hpp"
#include "sessions/reports.hpp"
#include "sessions/undo.hpp"
#include "terminal/approver.hpp"
#include "terminal/call_log.hpp"
#include "terminal/display.hpp"
#include "terminal/jobs.hpp"
#include "terminal/printer.hpp"

namespace {

// Says how the run ended, and returns the exit status for that.
int conclude(const ma::RunResult& run, bool quiet) {
    const std::string answer = run.message.text();
    if (quiet && !answer.empty() && (run || run.reason == ma::EndReason::max_tokens))
        print_or_quit(answer.back() == '\n' ? answer : answer + '\n');
    if (run.reason == ma::EndReason::error) note("Error: " + to_string(*run.error), Colour::red);
    if (run.reason == ma::EndReason::aborted) note("[Aborted]", Colour::yellow);
    if (!quiet && (run || run.usage.total() > 0)) note(tokens_line(run.usage), Colour::dim);
    if (run.reason == ma::EndReason::paused) return 4;
    if (run || run.reason == ma::EndReason::aborted) return 0;
    return run.error->kind == ma::ErrorKind::limit              ? 3
           : run.error->kind == ma::ErrorKind::invalid_argument ? 2
                                                                : 1;
}

void show_context_size(const ma::ContextSize& size, std::int64_t window) {
    const std::int64_t full = window > 0 ? window : size.threshold;
    note(
        "[Context: " + std::to_string(100 * size.tokens / full) + "% of " + std::to_string(full) + " tokens]",
        Colour::dim);
}

// It allocates nothing.
[[noreturn]] void say_why_it_ends() {
    try {
        if (std::current_exception()) throw;
    } catch (const std::bad_alloc&) {
        write_all(2, "mini-agent: Out of memory\n");
        std::_Exit(1);
    } catch (const std::exception& failure) {
        write_all(2, failure.what());
    }
    std::abort();
}

// --allow and --deny
void decide(ma::Agent& agent, const Flags& flags) {
    const std::vector<ma::WaitingCall> waiting = agent.session().waiting();
    if (waiting.empty()) quit(1, "No call waits in " + to_text(agent.session().path()));
    const ma::Result<> saved =
        flags.allow ? agent.allow(waiting[0].id) : agent.deny(waiting[0].id, *flags.denial);
    if (!saved) quit(1, to_string(saved.error()));
}

// True if it has warned.
bool warn_of_unread_input() {
    if (!input_is_waiting()) return false;
    warn("Standard input is not read. To send it, add a dash: git diff | mini-agent \"review this\" -");
    return true;
}

}  // namespace

int main(int argc, char** argv) {
    std::set_terminate(say_why_it_ends);
    Flags flags = parse_flags(start_program(argc, argv));
    if (flags.acp) acp::serve(std::move(flags));
    if (flags.list || flags.tree || flags.usage) {
        flags.list ? print_sessions(flags.session_dir) : flags.tree ? print_tree(flags) : print_usage(flags);
        return 0;
    }
    std::vector<ma::Block> attachments = gather_input(flags);

    const auto console = std::make_shared<Console>(flags.interactive);
    const bool displays = is_terminal(2) && !flags.quiet && !flags.json;
    ma::AgentOptions& options = flags.agent;
    const std::shared_ptr<ma::Workspace> workspace = ma::local_workspace({}, flags.workspace_options());
    options.tools = tools_in(workspace, flags);
    Display display(options.tools);
    Approver approver(console, options.tools, flags.pause);
    options.provider = ma::anthropic_provider(flags.provider);
    options.undo = !flags.session_dir.empty() || !flags.session.empty();
    add_prompt_and_context(options, flags, {});
    if (flags.ask || flags.pause) {
        options.approve = [&](const ma::Approval& approval) {
            if (approver.decide(approval) && displays) display.on_asked();
        };
    }
    ma::Agent agent(options, open_session(flags));
    if (flags.undoes_or_redoes()) return undo_or_redo(agent, flags);
    agent.subscribe(Printer({flags.json, flags.quiet, flags.provider.show_thinking}));
    if (!displays && !flags.quiet) agent.subscribe(CallLog());
    if (displays) agent.subscribe([&](const ma::Event& event) { display.on_event(event); });
    agent.on<ma::AgentEnd>([console](const ma::AgentEnd&) { console->on_run_end(); });
    if (displays) show_last_exchange(agent.session(), options.model);

    console->attach(&agent);
    if (flags.decides()) decide(agent, flags);
    if (flags.prompt) {
        console->send(*flags.prompt);
    } else if (!flags.interactive) {
        // The default prompt must not turn down a call that waits.
        agent.session().waiting().empty() ? console->send("What files are in the current directory?")
                                          : console->send_resume();
    }
    watch_signals({[console](int number) { return console->on_signal(number); },
                   [](const std::function<void()>& stop) { screen().suspend(stop); },
                   [] { screen().redraw(); }});
    if (flags.interactive) Console::watch_input(console);
    bool input_is_settled = flags.interactive || flags.reads_input || warn_of_unread_input();

    int status = 0;
    while (const auto next = console->next_run()) {
        display.cancel = next->second;
        std::vector<ma::Block> prompt = std::exchange(attachments, {});
        prompt.insert(prompt.begin(), ma::TextBlock{next->first});
        const ma::RunResult run =
            next->first.empty() ? agent.resume(next->second) : agent.prompt(std::move(prompt), next->second);
        if (run.reason == ma::EndReason::paused) approver.show(agent.session().waiting().at(0));
        // A slow writer may have had nothing for us at the start.
        input_is_settled = input_is_settled || warn_of_unread_input();
        status = conclude(run, flags.quiet);
        if (run.error && run.error->kind == ma::ErrorKind::refusal && !agent.session().path().empty())
            note("To go on without it, give that entry to --branch, or use --new.");
        if (displays && run.usage.total() > 0)
            show_context_size(agent.context_size(), options.compaction.context_window);
        for (const ma::QueuedMessage& late : run.undelivered)
            run.reason == ma::EndReason::aborted ? note("[Not sent] " + late.text) : console->send(late.text);
    }
    if (std::error_code gone;
        flags.own_dir && own_session_dir(std::filesystem::current_path(gone)) != flags.session_dir)
        warn("The folder has moved, so in place of -c give --session " + to_text(agent.session().path()));
    end_jobs_of(*workspace);
    console->attach(nullptr);
    screen().close_editor();
    return console->signal() != 0 ? 128 + console->signal() : status;
}
