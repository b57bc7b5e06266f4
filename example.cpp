// A small coding agent that works in the current directory. It needs only the header:
//
//   c++ -std=c++17 example.cpp -o example -lcpp-httplib -lssl -lcrypto -pthread
//   ./example --session-dir .sessions "Why does the build fail?"
//
// One file of a program holds the implementation. Our Makefile has compiled that already, and says so.
#if !defined(MINI_AGENT_IMPLEMENTATION) && !defined(EXAMPLE_LINKS_IMPLEMENTATION)
#define MINI_AGENT_IMPLEMENTATION
#endif
#include <csignal>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

#include "mini_agent.hpp"

namespace ma = mini_agent;

// A tool of our own. describe() gives the model a schema, checks what it sends, and fills in the struct.
struct CountWords {
    std::string path;
    void describe(ma::Params& p) { p.required("path", path, "The file whose words to count"); }
};

static ma::ToolResult count_words(const CountWords& args) {
    std::ifstream file(args.path);
    if (!file) return ma::ToolResult::error("Cannot open " + args.path);
    using Words = std::istream_iterator<std::string>;
    return std::to_string(std::distance(Words(file), Words())) + " words";
}

// Cancelling a token is safe in a signal handler. It aborts the run, and ends any command that is running.
static const ma::CancelToken interrupted;

static int fail(int status, const std::string& message) {
    std::cerr << message << '\n';
    return status;
}

int main(int argc, char** argv) {
    ma::AnthropicOptions server;  // what is left empty comes from ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL
    ma::AgentOptions options;
    std::string tool_names = "bash,read,write,edit,count_words";
    std::string session_dir;
    std::string prompt;

    const std::map<std::string, std::string*> flags = {{"--model", &options.model},
                                                       {"--api-key", &server.api_key},
                                                       {"--base-url", &server.base_url},
                                                       {"--tools", &tool_names},
                                                       {"--session-dir", &session_dir}};
    for (int i = 1; i < argc; ++i) {
        if (flags.count(argv[i]) != 0 && i + 1 < argc) {
            *flags.at(argv[i]) = argv[i + 1];
            ++i;
        } else if (argv[i][0] != '-' && prompt.empty()) {
            prompt = argv[i];
        } else {
            return fail(2, std::string("Cannot use ") + argv[i] +
                               "\nUsage: example [--model ID] [--api-key KEY] "
                               "[--base-url URL] [--tools A,B] [--session-dir DIR] [PROMPT]");
        }
    }
    if (prompt.empty()) prompt = "What files are in the current directory?";

    // The agent gets the tools that were named, of the four built-in ones and ours.
    ma::Tools known = ma::coding_tools();
    known.add({"count_words", "Count the words in a file", count_words});
    options.tools = {};
    std::istringstream names(tool_names);
    for (std::string name; std::getline(names, name, ',');) {
        if (!known.find(name)) return fail(2, "Unknown tool: " + name);
        options.tools.add(*known.find(name));
    }

    // With a folder, the conversation is saved there, and the next start goes on with it.
    ma::Result<ma::Session> session =
        session_dir.empty() ? ma::Session() : ma::Session::continue_recent(session_dir);
    if (!session) return fail(1, to_string(session.error()));

    options.provider = ma::anthropic_provider(server);
    ma::Agent agent(options, std::move(*session));
    agent.on<ma::TextDelta>([](const auto& delta) { std::cout << delta.text << std::flush; });
    agent.on<ma::ToolCallStart>([](const auto& call) { std::cerr << "\n[" << call.name << "]\n"; });
    agent.on<ma::Retry>([](const auto& retry) { std::cerr << "\n[retry] " << retry.error.message << '\n'; });
    agent.on<ma::Warning>(
        [](const auto& warning) { std::cerr << "\n[warning] " << warning.message << '\n'; });

    std::signal(SIGINT, [](int) { interrupted.cancel(); });
    const ma::RunResult run = agent.prompt(prompt, interrupted);
    std::cout << '\n';
    if (!run) return fail(interrupted.cancelled() ? 130 : 1, to_string(*run.error));
    return 0;
}
