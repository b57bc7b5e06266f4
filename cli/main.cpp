// The command-line agent, on the public API alone. `make` builds it to build/mini-agent.
//
//   options/   the flags, and what an agent gets of them     chat/      prompts and runs
//   sessions/  finding, listing and undoing sessions         terminal/  what the user sees and types
//   acp/       serving an editor                             text/, os/ what those build on
#include "acp/serve.hpp"
#include "chat/chat.hpp"
#include "options/help.hpp"
#include "options/parse.hpp"
#include "sessions/reports.hpp"
#include "sessions/undo.hpp"

namespace {

// It allocates nothing.
[[noreturn]] void say_why_it_ends() {
    try {
        if (std::current_exception()) throw;
    } catch (const std::bad_alloc&) {
        write_all(2, "mini-agent: Out of memory\n");
        std::_Exit(exit_error);
    } catch (const std::exception& failure) {
        write_all(2, failure.what());
    }
    std::abort();
}

// Returns the exit status.
int run(Options options) {
    switch (options.action) {
        case Action::chat:
        case Action::compact:
        case Action::allow:
        case Action::deny: return Chat(std::move(options)).run();
        case Action::undo:
        case Action::redo: return undo_or_redo(options);
        case Action::serve_editor: acp::serve(std::move(options));
        case Action::list: print_sessions(options.session); break;
        case Action::tree: print_tree(options.session); break;
        case Action::usage: print_usage(options.session); break;
        case Action::help: print_or_fail(help_text()); break;
        case Action::version: print_or_fail("mini-agent " MINI_AGENT_VERSION "\n"); break;
    }
    return exit_completed;
}

}  // namespace

int main(int argc, char** argv) {
    std::set_terminate(say_why_it_ends);
    try {
        const int status = run(Parser::parse(start_program(argc, argv)));
        screen().close_editor();
        return status;
    } catch (const Failure& failure) {
        screen().close_editor();
        note(std::string("mini-agent: ") + failure.what());
        return failure.status;
    }
}
