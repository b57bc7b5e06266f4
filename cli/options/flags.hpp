// The flags. Parsing, the rules on which go together, and the help all come from here.
#pragma once

#include "flag.hpp"

using Flags = std::vector<Flag>;

// It leaves --accept-edits in force, whichever comes first.
inline void ask_by(Settings& settings, bool pausing) {
    settings.pauses = pausing;
    if (!settings.mode) settings.mode = Mode::ask;
}

inline Strings tools_named(const Value& value) {
    if (value.word == "default") return default_tools();
    Strings names = value.list();
    for (const std::string& name : names) {
        if (!is_known_tool(name))
            fail_usage("Unknown tool \"" + name + "\"; there are bash, read, write, edit and list_dir");
    }
    return names;
}

inline void set_timeout(ma::AnthropicOptions& provider, const Value& value) {
    const std::chrono::duration<double> seconds(value.positive<double>());
    provider.timeout = std::chrono::ceil<std::chrono::milliseconds>(seconds);
    provider.unstreamed_timeout = provider.timeout;
}

inline void set_cache(ma::AnthropicOptions& provider, const Value& value) {
    if (!is_among(value.word, {"on", "1h", "off"})) value.refuse("on, 1h or off");
    provider.prompt_caching = value.word != "off";
    provider.cache_for_an_hour = value.word == "1h";
}

inline Flags flags_for_input_and_output() {
    return {
        Flag("-i", "keep reading lines: during a run they steer it, after it they are the next prompt",
             [](Options& o, const Value&) { o.is_interactive = true; }),
        Flag("--file PATH", "attach a text file, an image or a PDF; can be repeated",
             [](Options& o, const Value& v) { o.attached_files.push_back(v.text()); }),
        Flag("--system TEXT", "add to the system prompt",
             [](Options& o, const Value& v) { o.more_system_prompt += "\n\n" + v.word; }),
        Flag("--no-context", "tell the model nothing of the project: AGENTS.md, skills, git status and more",
             [](Options& o, const Value&) { o.has_context = false; }),
        Flag("--context", "undo an earlier --no-context",
             [](Options& o, const Value&) { o.has_context = true; }),
        Flag("--home-skills", "offer the skills in your home folder too",
             [](Options& o, const Value&) {
                 o.has_context = true;
                 o.has_home_skills = true;
             }),
        Flag("--json", "print events as JSON lines", [](Options& o, const Value&) { o.prints_json = true; }),
        Flag("--quiet", "print the last answer alone", [](Options& o, const Value&) { o.is_quiet = true; })
            .not_with({"--json"}),
        Flag("--acp", "serve an editor over the Agent Client Protocol", Action::serve_editor)
            .not_with({"-i", "--file", "--json", "--quiet", "--pause", "-c", "--session", "--branch"}),
    };
}

inline Flags flags_for_tools() {
    return {
        Flag("--ask", "ask on the terminal before bash, write or edit runs",
             [](Options& o, const Value&) { ask_by(o.settings, false); }),
        Flag("--pause", "save the question in the session instead, and exit with 4",
             [](Options& o, const Value&) { ask_by(o.settings, true); })
            .not_with({"--ask", "-i"}),
        Flag("--accept-edits", "ask only about commands",
             [](Options& o, const Value&) { o.settings.mode = Mode::accept_edits; }),
        Flag("--read-only", "deny all three without a question",
             [](Options& o, const Value&) { o.settings.mode = Mode::read_only; })
            .not_with({"--ask", "--pause", "--accept-edits"}),
        Flag("--no-ask", "let all calls run, as a new session does",
             [](Options& o, const Value&) {
                 o.settings.mode = Mode::no_ask;
                 o.settings.pauses = false;
             })
            .not_with({"--ask", "--pause", "--accept-edits", "--read-only"}),
        Flag("--allow", "let the waiting call run, and go on", Action::allow).not_with({"-i", "--file"}),
        Flag("--deny TEXT", "turn it down with this reason, and go on", Action::deny,
             [](Options& o, const Value& v) { o.reason_for_denial = v.word; })
            .not_with({"-i", "--file"}),
        Flag("--tools A,B", "of bash, read, write, edit and list_dir; \"default\" is the first four",
             [](Options& o, const Value& v) { o.settings.tools = tools_named(v); }),
        Flag("--shell PROGRAM", "for the bash tool: a POSIX shell, pwsh, powershell or cmd",
             [](Options& o, const Value& v) { o.shell = v.text(); }),
        Flag("--sandbox", "let the tools change only this directory, without a network (Linux)",
             [](Options& o, const Value&) { o.settings.is_sandboxed = true; }),
        Flag("--writable DIR", "in the sandbox, let them change DIR too; can be repeated",
             [](Options& o, const Value& v) { o.sandbox.writable.emplace_back(v.text()); }),
        Flag("--network", "in the sandbox, let commands use the network",
             [](Options& o, const Value&) { o.sandbox.network = true; }),
        Flag("--no-sandbox", "take a session out of its sandbox",
             [](Options& o, const Value&) { o.settings.is_sandboxed = false; })
            .not_with({"--sandbox"}),
        Flag("--max-turns N", "stop after N replies (default: no limit)",
             [](Options& o, const Value& v) { o.agent.max_turns = v.positive<int>(); }),
    };
}

inline Flags flags_for_sessions() {
    return {
        Flag("-c", "go on with this directory's newest session",
             [](Options& o, const Value&) { o.session.continues = true; }),
        Flag("--session-dir DIR", "keep the sessions in DIR, and go on with the newest one",
             [](Options& o, const Value& v) {
                 o.session.folder = v.text();
                 o.session.continues = true;
             })
            .not_with({"-c"}),
        Flag("--session FILE", "go on with this session",
             [](Options& o, const Value& v) { o.session.file = v.text(); })
            .not_with({"-c", "--session-dir"}),
        Flag("--branch ID", "go on from an earlier entry",
             [](Options& o, const Value& v) { o.session.branch = v.text(); }),
        Flag("--new", "start a new session, even with -c or --session-dir", Action::chat,
             [](Options& o, const Value&) { o.session.is_new = true; })
            .not_with({"--session", "--branch"}),
        Flag("--no-session", "save nothing, so that nothing can be resumed or undone", Action::chat,
             [](Options& o, const Value&) { o.session.is_saved = false; })
            .not_with({"-c", "--session-dir", "--session", "--branch", "--pause"}),
        Flag("--undo", "take back the newest prompt, with the files that it has changed, and exit",
             Action::undo)
            .not_with({"-i"}),
        Flag("--redo", "take back the newest --undo, and exit", Action::redo).not_with({"-i"}),
        Flag("--dry-run", "with one of those two, only say what it would do",
             [](Options& o, const Value&) { o.undo.dry_run = true; })
            .only_with({"--undo", "--redo"}),
        Flag("--force", "with one of those two, go ahead although files have changed since",
             [](Options& o, const Value&) { o.undo.force = true; })
            .only_with({"--undo", "--redo"}),
        Flag("--list", "print the sessions, and exit", Action::list)
            .not_with({"-i", "--session", "--branch"}),
        Flag("--tree", "print the session's entries with their ids, and exit", Action::tree),
        Flag("--usage", "print what the session has cost, and exit", Action::usage),
        Flag("--compact", "summarise the session's older messages now", Action::compact),
        Flag("--context-window N", "compact at 80% of N tokens (default: at 100000 tokens)",
             [](Options& o, const Value& v) { o.agent.compaction.context_window = v.positive<int>(); }),
    };
}

inline Flags flags_for_the_server() {
    return {
        Flag("--model ID", "default: claude-sonnet-5-5",
             [](Options& o, const Value& v) { o.settings.model = v.text(); }),
        Flag("--models A,B", "offer these too in an editor",
             [](Options& o, const Value& v) { o.offered_models = v.list(); })
            .only_with({"--acp"}),
        Flag("--effort LEVEL", "low, medium, high, xhigh or max (default: the model's own)",
             [](Options& o, const Value& v) { o.provider.effort = v.text(); }),
        Flag("--thinking", "show the model's thinking",
             [](Options& o, const Value&) { o.provider.show_thinking = true; }),
        Flag("--api-key KEY", "default: $ANTHROPIC_API_KEY",
             [](Options& o, const Value& v) { o.provider.api_key = v.text(); }),
        Flag("--base-url URL", "default: $ANTHROPIC_BASE_URL, else Anthropic's",
             [](Options& o, const Value& v) { o.provider.base_url = v.text(); }),
        Flag("--client-cert FILE", "a PEM certificate for a gateway that asks for one",
             [](Options& o, const Value& v) { o.provider.client_cert = v.text(); }),
        Flag("--client-key FILE", "its key, unless that is in the same file",
             [](Options& o, const Value& v) { o.provider.client_key = v.text(); })
            .only_with({"--client-cert"}),
        Flag("--max-tokens N", "for one reply (default: 128000 on Anthropic's host, else 32000)",
             [](Options& o, const Value& v) { o.provider.max_tokens = v.positive<int>(); }),
        Flag("--timeout SECONDS", "without a byte from the server (default: 300)",
             [](Options& o, const Value& v) { set_timeout(o.provider, v); }),
        Flag("--no-stream", "for a server that cannot stream",
             [](Options& o, const Value&) { o.provider.streaming = false; }),
        Flag("--no-views",
             "if the server refuses the conversation, fail, and do not send the model less of it",
             [](Options& o, const Value&) { o.agent.views = false; }),
        Flag("--cache on|1h|off", "the prompt cache: for five minutes (default), an hour, or off",
             [](Options& o, const Value& v) { set_cache(o.provider, v); }),
        Flag("--help", "print this text", Action::help),
        Flag("--version", "print the version", Action::version),
    };
}

inline std::vector<Flags> groups_of_flags() {
    return {flags_for_input_and_output(), flags_for_tools(), flags_for_sessions(), flags_for_the_server()};
}
