// The settings of a run.
#pragma once

#include "agent/approval.hpp"
#include "files/options.hpp"
#include "provider/provider.hpp"
#include "session/session.hpp"
#include "tools/builtin/builtin.hpp"

namespace mini_agent {

// When the context passes the threshold, older messages are replaced by the model's summary of them.
struct CompactionOptions {
    bool enabled = true;              // if false, only compact() compacts
    std::int64_t context_window = 0;  // the model's, in tokens, if you know it
    std::int64_t threshold = 0;       // in tokens; 0: 80% of the window, or without one 100,000
    std::size_t keep_messages = 4;    // how many of the newest are not summarised, if they fit
    std::string instructions{};       // what the summary is to hold, in place of ours
};

// A run that reaches one of these limits ends with EndReason::budget. They count from the prompt, across
// pauses, and anew for a resume after any other end. 0 is no limit, and a negative one is used up.
struct Budget {
    // Input, output and cached tokens together, with those of sub-agents. They are checked before each turn
    // and each retry, so the last request may go over.
    std::int64_t tokens = 0;
    // When the time is up, a reply, a call or a wait for approval ends as if it were aborted. A pause is
    // free.
    std::chrono::milliseconds time{0};
};

// The turn that is about to begin, as AgentOptions::before_turn may see and change it. It is valid only
// during that call.
class Turn {
public:
    // Make one yourself only to test a hook.
    explicit Turn(const Session& of) : session(of) {}

    const Session& session;  // the run's
    int number = 0;          // from 1; it counts as max_turns does
    Usage usage{};           // so far, as the budget counts it
    std::string model{};     // a change holds for the rest of the run, also after a pause
    bool stop = false;       // ends the run as completed; what is queued comes back as undelivered
    // A change holds as one of `model` does. It costs the prompt cache, and the model's signed thinking.
    Tools tools{};
    std::optional<Error> error{};  // ends the run with EndReason::error, and this as its error
    // A session cannot save a tool. So if the hook has added or replaced one and the run has then paused, it
    // is called again for the paused turn, with this set. Only `tools` and `error` then count.
    bool is_resumed = false;
    CancelToken cancel{};  // is cancelled when the run is aborted, so pass it to slow work

    // Saves the text as a user message at the end of the history, which keeps the prompt cache valid. Blank
    // text is ignored.
    void add(std::string text) { added_.push_back(std::move(text)); }

private:
    friend struct detail::Access;
    std::vector<std::string> added_;
};

struct AgentOptions {
    std::shared_ptr<Provider> provider{};  // null: anthropic_provider()
    std::string model = "claude-sonnet-5-5";
    std::optional<std::string> system_prompt{};  // unset: default_system_prompt(tools)
    Tools tools = coding_tools();
    int max_turns = 0;                     // they count as the budget does; 0: no limit
    std::size_t max_tool_output = 100000;  // bytes of a result's text, cut in the middle; 0: no limit
    CompactionOptions compaction{};

    // Is called on the prompting thread before each call runs, to allow or deny it. If it throws, the call is
    // denied. Without it, all calls run.
    std::function<void(Approval)> approve{};

    // Gives text to put after the system prompt. It is called once in a session, on the prompting thread. The
    // text is saved, and later runs use the saved text, so that the prompt cache stays valid. If it throws,
    // the run ends with an error.
    std::function<std::string(const CancelToken&)> project_context{};

    // Is called on the prompting thread with each result, and may change it before it is saved, sent or
    // shown. If it changes `output` but not `details`, the details are dropped, as they may repeat what it
    // has removed. If it throws, the result is withheld. It does not see a tool's progress, which is shown
    // but never saved or sent. It also sees a deferred result that has details, as those are saved. It can
    // change them, but not that the call waits.
    std::function<void(const ToolUseBlock& call, ToolResult& result)> after_call{};

    // Is called before each turn, on the prompting thread. If it throws, the run ends with an error.
    std::function<void(Turn& turn)> before_turn{};

    Budget budget{};

    // If the server refuses the whole conversation, the model is sent a view of it that leaves something out,
    // and the user is warned. The session stays whole. If this is false, the run ends with the server's
    // error.
    bool views = true;

    // Saves the model, the system prompt and the tools of each run in the session.
    bool audit = false;

    // write is refused once if it would replace text that the model has not seen.
    bool guard_writes = true;
    // Keeps a copy of each file before a call replaces or removes it, for Agent::undo().
    bool undo = false;
    JournalOptions journal{};
};

// Makes a tool that gives a task to a fresh agent with these options, and returns its last reply. Its input
// is {"task": "..."}. The sub-agent is a part of the run that calls it:
// - It spends from that run's budget as well as its own, and is aborted with it.
// - It has that run's provider, approve and after_call where it has none, and always its undo and journal.
// - Its events come as SubAgentEvent, and its entries are saved in that run's session.
// - If its call waits, that run pauses, and Session::waiting() has the sub-agent's call.
// A tool of yours may pass its context on to this one, once in a call. After a pause, it is called again.
Tool agent_tool(std::string name, std::string description, AgentOptions options);

}  // namespace mini_agent
