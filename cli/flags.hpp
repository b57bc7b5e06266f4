// The flags and their help.
#pragma once

#include <deque>

#include "text.hpp"

inline constexpr const char* help = R"(Usage: mini-agent [flags] [prompt]

Runs a coding agent in the current directory. A prompt of - is read from standard input.

  -i                  keep reading lines: during a run they steer it, after it they are the next prompt
  --ask               ask on the terminal before bash, write or edit runs
  --context           tell the model about the project: AGENTS.md, README, git status and more
  --tools A,B         of bash, read, write, edit and list_dir (default: the first four)
  --max-turns N       stop after N replies (default: no limit)
  --json              print events as JSON lines

  --session-dir DIR   save the conversation there, going on with the newest one
  --new               start another session in DIR
  --tree              print the session's entries with their ids, and exit
  --branch ID         go on from an earlier entry
  --context-window N  compact at 80% of N tokens (default: at 100000 tokens)

  --model ID          default: claude-sonnet-5-5
  --api-key KEY       default: $ANTHROPIC_API_KEY
  --base-url URL      default: $ANTHROPIC_BASE_URL, else Anthropic's
  --max-tokens N      for one reply (default: 32000)
  --timeout SECONDS   without a byte from the server (default: 300)
  --no-stream         for a server that cannot stream
  --help, --version

Exit status: 0 completed, 1 error, 2 bad usage, 3 stopped by a limit, 130 SIGINT, 143 SIGTERM.
)";

struct Flags {
    ma::AnthropicOptions provider;
    ma::AgentOptions agent;
    std::optional<std::string> prompt;
    std::string session_dir, branch;
    bool interactive = false, ask = false, context = false, json = false, fresh = false, tree = false;
};

template <class T>
T positive(const std::string& flag, const std::string& word) {
    std::istringstream in(word);
    T number{};
    if (!(in >> number) || !in.eof() || number <= 0 || number > 2000000000) {
        quit(2, flag + " takes a positive number, not \"" + word + "\"");
    }
    return number;
}

inline ma::Tools chosen_tools(const std::string& names) {
    ma::Tools known = ma::coding_tools();
    known.add(ma::list_dir_tool());
    ma::Tools chosen;
    std::istringstream in(names);
    for (std::string name; std::getline(in >> std::ws, name, ',');) {
        name.erase(name.find_last_not_of(" \t") + 1);
        if (name.empty()) continue;
        if (!known.find(name))
            quit(2, "Unknown tool \"" + name + "\"; there are bash, read, write, edit and list_dir");
        chosen.add(*known.find(name));
    }
    return chosen;
}

inline Flags parse_flags(std::deque<std::string> words) {
    Flags flags;
    const std::map<std::string, bool*> switches = {{"-i", &flags.interactive},    {"--ask", &flags.ask},
                                                   {"--context", &flags.context}, {"--json", &flags.json},
                                                   {"--new", &flags.fresh},       {"--tree", &flags.tree}};
    const std::map<std::string, std::string*> texts = {{"--model", &flags.agent.model},
                                                       {"--api-key", &flags.provider.api_key},
                                                       {"--base-url", &flags.provider.base_url},
                                                       {"--session-dir", &flags.session_dir},
                                                       {"--branch", &flags.branch}};
    for (bool after_dashes = false; !words.empty(); words.pop_front()) {
        const std::string word = words.front();
        const std::string flag = word.substr(0, word.find('='));
        const auto value = [&] {
            if (flag != word) return word.substr(flag.size() + 1);
            if (words.size() < 2) quit(2, flag + " needs a value");
            words.pop_front();
            return words.front();
        };
        if (after_dashes || word.size() < 2 || word[0] != '-') {
            if (flags.prompt) quit(2, "Unexpected word \"" + word + "\"; put the prompt in quotes");
            flags.prompt = word;
        } else if (word == "--") {
            after_dashes = true;
        } else if (word == "--help" || word == "-h" || word == "--version") {
            std::cout << (word == "--version" ? "mini-agent " MINI_AGENT_VERSION "\n" : help);
            std::exit(0);
        } else if (switches.count(word) != 0) {
            *switches.at(word) = true;
        } else if (texts.count(flag) != 0) {
            if ((*texts.at(flag) = value()).empty()) quit(2, flag + " needs a value");
        } else if (word == "--no-stream") {
            flags.provider.streaming = false;
        } else if (flag == "--tools") {
            flags.agent.tools = chosen_tools(value());
        } else if (flag == "--max-tokens") {
            flags.provider.max_tokens = positive<int>(flag, value());
        } else if (flag == "--max-turns") {
            flags.agent.max_turns = positive<int>(flag, value());
        } else if (flag == "--context-window") {
            flags.agent.compaction.context_window = positive<int>(flag, value());
        } else if (flag == "--timeout") {
            const std::chrono::duration<double> seconds(positive<double>(flag, value()));
            flags.provider.timeout = std::chrono::ceil<std::chrono::milliseconds>(seconds);
        } else {
            quit(2, "Unknown flag " + (switches.count(flag) != 0 ? word : flag) + "; see --help");
        }
    }
    const std::string other = flags.tree ? "--tree" : flags.branch.empty() ? "" : "--branch";
    if (flags.fresh && !other.empty()) quit(2, "--new cannot go with " + other);
    if (flags.session_dir.empty() && (flags.fresh || !other.empty())) {
        quit(2, (flags.fresh ? "--new" : other) + " needs --session-dir");
    }
    return flags;
}
