// The flags and their help.
#pragma once

#include <deque>
#include <set>

#include "../sessions/folders.hpp"

inline constexpr const char* help = R"(Usage: mini-agent [flags] [prompt] [-]

Runs a coding agent in the current directory. With -, standard input is sent too, or is the prompt.

  -i                  keep reading lines: during a run they steer it, after it they are the next prompt
  --ask               ask on the terminal before bash, write or edit runs
  --pause             save the question in the session instead, and exit with 4
  --allow             let the waiting call run, and go on
  --deny TEXT         turn it down with this reason, and go on
  --file PATH         attach a text file, an image or a PDF; can be repeated
  --system TEXT       add to the system prompt
  --context           tell the model about the project: AGENTS.md, README, git status and more
  --home-skills       as --context, with the skills in your home folder too
  --tools A,B         of bash, read, write, edit and list_dir (default: the first four)
  --shell PROGRAM     for the bash tool: a POSIX shell, pwsh, powershell or cmd
  --sandbox           let the tools change only this directory, without a network (Linux)
  --writable DIR      with it, let them change DIR too; can be repeated
  --network           with it, let commands use the network
  --max-turns N       stop after N replies (default: no limit)
  --acp               serve an editor over the Agent Client Protocol
  --json              print events as JSON lines
  --quiet             print the last answer alone

  -c                  as --session-dir, with a DIR of ours for each working directory
  --session-dir DIR   save the conversation there, going on with the newest one
  --new               start another session in DIR
  --list              print the sessions in DIR, and exit
  --session FILE      go on with this session
  --tree              print the session's entries with their ids, and exit
  --undo              take back the newest prompt, with the files that it has changed, and exit
  --redo              take back the newest --undo, and exit
  --dry-run           with one of those two, only say what it would do
  --force             with one of those two, go ahead although files have changed since
  --usage             print what the session has cost, and exit
  --branch ID         go on from an earlier entry
  --context-window N  compact at 80% of N tokens (default: at 100000 tokens)

  --model ID          default: claude-sonnet-5-5
  --effort LEVEL      low, medium, high, xhigh or max (default: the model's own)
  --thinking          show the model's thinking
  --api-key KEY       default: $ANTHROPIC_API_KEY
  --base-url URL      default: $ANTHROPIC_BASE_URL, else Anthropic's
  --client-cert FILE  a PEM certificate for a gateway that asks for one
  --client-key FILE   its key, unless that is in the same file
  --max-tokens N      for one reply (default: 128000 on Anthropic's host, else 32000)
  --timeout SECONDS   without a byte from the server (default: 300)
  --no-stream         for a server that cannot stream
  --no-views          if the server refuses the conversation, fail, and do not send the model less of it
  --cache on|1h|off   the prompt cache: for five minutes (default), an hour, or off for a server that refuses it
  --help, --version

Exit status: 0 completed, 1 error, 2 bad usage, 3 stopped by a limit, 4 paused, 128 + N for signal N.
)";

struct Flags {
    ma::AnthropicOptions provider;
    ma::AgentOptions agent;
    std::optional<std::string> prompt;
    std::vector<std::string> files;
    std::string system, session_dir, session, branch, shell;
    bool interactive = false, ask = false, context = false, json = false, fresh = false, tree = false;
    bool quiet = false, list = false, reads_input = false;
    bool pause = false, allow = false, usage = false, undo = false, acp = false, home_skills = false,
         own_dir = false;
    std::optional<std::string> denial;
    bool redo = false;
    ma::UndoOptions undo_options;
    bool is_sandboxed = false;
    ma::Sandbox sandbox;

    ma::WorkspaceOptions workspace_options() const {
        ma::WorkspaceOptions options;
        options.shell = shell;
        if (is_sandboxed) options.sandbox = sandbox;
        return options;
    }

    bool undoes_or_redoes() const { return undo || redo; }
    bool decides() const { return allow || denial; }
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

// The tools that the flags have chosen, in that workspace.
inline ma::Tools tools_in(const std::shared_ptr<ma::Workspace>& workspace, const Flags& flags) {
    const ma::Tools all = ma::workspace_tools(workspace);
    ma::Tools chosen;
    for (const ma::Tool& tool : flags.agent.tools) chosen.add(*all.find(tool.name()));
    return chosen;
}

inline void check_combinations(const std::set<std::string>& given) {
    const auto has = [&](const char* flag) { return given.count(flag) != 0; };
    // Of each group, at most one may be given.
    const std::vector<std::vector<const char*>> exclusive = {
        {"--new", "--list", "--tree", "--usage", "--undo", "--redo", "--allow", "--deny"},
        {"--new", "--list", "--branch"},
        {"--new", "--list", "--session"},
        {"--session", "--session-dir", "-c"},
        {"--list", "-i"},
        {"--quiet", "--json"},
        {"--pause", "--ask"},
        {"--pause", "-i"},
        {"--allow", "--deny", "--ask"},
        {"--allow", "--deny", "--undo", "--redo", "-i"},
        {"--allow", "--deny", "--file"}};
    for (const std::vector<const char*>& group : exclusive) {
        const auto one = std::find_if(group.begin(), group.end(), has);
        const auto other = one == group.end() ? one : std::find_if(one + 1, group.end(), has);
        if (other != group.end()) quit(2, std::string(*one) + " cannot go with " + *other);
    }
    for (const char* flag :
         {"-i", "-c", "--file", "--json", "--quiet", "--pause", "--allow", "--deny", "--new", "--list",
          "--session", "--tree", "--undo", "--redo", "--usage", "--branch"}) {
        if (has("--acp") && has(flag)) quit(2, std::string("--acp cannot go with ") + flag);
    }
    for (const char* flag : {"--dry-run", "--force"}) {
        if (has(flag) && !has("--undo") && !has("--redo"))
            quit(2, std::string(flag) + " needs --undo or --redo");
    }
    for (const char* flag : {"--writable", "--network"}) {
        if (has(flag) && !has("--sandbox")) quit(2, std::string(flag) + " needs --sandbox");
    }
    if (has("--client-key") && !has("--client-cert")) quit(2, "--client-key needs --client-cert");
    for (const char* flag : {"--new", "--list", "--tree", "--branch", "--usage", "--undo", "--redo",
                             "--pause", "--allow", "--deny"}) {
        if (has(flag) && !has("--session-dir") && !has("--session") && !has("-c"))
            quit(2, std::string(flag) + " needs --session-dir or -c");
    }
}

inline Flags parse_flags(std::deque<std::string> words) {
    Flags flags;
    std::set<std::string> given;
    const std::map<std::string, bool*> switches = {{"-i", &flags.interactive},
                                                   {"--ask", &flags.ask},
                                                   {"--context", &flags.context},
                                                   {"--json", &flags.json},
                                                   {"--new", &flags.fresh},
                                                   {"--tree", &flags.tree},
                                                   {"--list", &flags.list},
                                                   {"--pause", &flags.pause},
                                                   {"--allow", &flags.allow},
                                                   {"--usage", &flags.usage},
                                                   {"--undo", &flags.undo},
                                                   {"--redo", &flags.redo},
                                                   {"--dry-run", &flags.undo_options.dry_run},
                                                   {"--force", &flags.undo_options.force},
                                                   {"--acp", &flags.acp},
                                                   {"--sandbox", &flags.is_sandboxed},
                                                   {"--network", &flags.sandbox.network},
                                                   {"--home-skills", &flags.home_skills},
                                                   {"-c", &flags.own_dir},
                                                   {"--quiet", &flags.quiet},
                                                   {"--thinking", &flags.provider.show_thinking}};
    const std::map<std::string, std::string*> texts = {{"--model", &flags.agent.model},
                                                       {"--api-key", &flags.provider.api_key},
                                                       {"--base-url", &flags.provider.base_url},
                                                       {"--client-cert", &flags.provider.client_cert},
                                                       {"--client-key", &flags.provider.client_key},
                                                       {"--session-dir", &flags.session_dir},
                                                       {"--session", &flags.session},
                                                       {"--shell", &flags.shell},
                                                       {"--effort", &flags.provider.effort},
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
        given.insert(after_dashes ? "" : flag);
        if (word == "-" && !flags.reads_input) {
            flags.reads_input = true;
        } else if (after_dashes || word.size() < 2 || word[0] != '-') {
            if (flags.prompt) quit(2, "Unexpected word \"" + word + "\"; put the prompt in quotes");
            flags.prompt = word;
        } else if (word == "--") {
            after_dashes = true;
        } else if (word == "--help" || word == "-h" || word == "--version") {
            print_or_quit(word == "--version" ? "mini-agent " MINI_AGENT_VERSION "\n" : help);
            std::exit(0);
        } else if (switches.count(word) != 0) {
            *switches.at(word) = true;
        } else if (texts.count(flag) != 0) {
            *texts.at(flag) = value();
            if (texts.at(flag)->empty()) quit(2, flag + " needs a value");
        } else if (word == "--no-stream") {
            flags.provider.streaming = false;
        } else if (word == "--no-views") {
            flags.agent.views = false;
        } else if (flag == "--cache") {
            const std::string choice = value();
            if (choice != "on" && choice != "1h" && choice != "off")
                quit(2, "--cache takes on, 1h or off, not \"" + choice + "\"");
            flags.provider.prompt_caching = choice != "off";
            flags.provider.cache_for_an_hour = choice == "1h";
        } else if (flag == "--deny") {
            flags.denial = value();
        } else if (flag == "--file") {
            if (flags.files.emplace_back(value()).empty()) quit(2, flag + " needs a value");
        } else if (flag == "--writable") {
            if (flags.sandbox.writable.emplace_back(value()).empty()) quit(2, flag + " needs a value");
        } else if (flag == "--system") {
            flags.system += "\n\n" + value();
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
            flags.provider.unstreamed_timeout = flags.provider.timeout;
        } else {
            quit(2, "Unknown flag " + (switches.count(flag) != 0 ? word : flag) + "; see --help");
        }
    }
    check_combinations(given);
    if ((flags.decides() || flags.undoes_or_redoes()) && (flags.prompt || flags.reads_input))
        quit(2, "--allow, --deny, --undo and --redo take no prompt");
    flags.pause = flags.pause || flags.decides();
    if (flags.own_dir) flags.session_dir = own_session_dir(std::filesystem::current_path());
    if (flags.acp && (flags.prompt || flags.reads_input)) quit(2, "--acp takes no prompt");
    return flags;
}
