// What the user is told before and after a run.
#pragma once

#include "../options/options.hpp"
#include "../sessions/history.hpp"
#include "../terminal/screen.hpp"
#include "../text/tokens.hpp"

inline void show_last_exchange(const ma::Session& session, const std::string& model) {
    const std::vector<ma::Message> messages = session.messages();
    if (messages.empty()) return;
    std::string prompt = "(The prompt has been summarised.)";
    std::string answer;
    std::string last_model;
    for (const ma::Message& message : messages) {
        if (std::string words = prompt_in(message); !words.empty()) {
            prompt = std::move(words);
            answer.clear();
        }
        if (message.role != ma::Role::assistant) continue;
        if (std::string text = message.text(); !text.empty()) answer = std::move(text);
        last_model = message.requested_model.empty() ? message.model : message.requested_model;
    }
    note("[Resuming " + to_text(session.path().filename()) + "]", Colour::dim);
    note("> " + without_middle(prompt, 400), Colour::dim);
    if (!answer.empty()) note(without_middle(answer, 1200), Colour::dim);
    if (!last_model.empty() && last_model != model)
        note("[The model was " + last_model + ", and is now " + model + "]", Colour::yellow);
}

// As flags, those of `saved` that no flag has changed, and that a new session would not have.
inline void show_kept_settings(const Settings& saved, const Options& options) {
    const Settings& given = options.settings;
    const Mode mode = given.mode ? Mode::no_ask : saved.mode.value_or(Mode::no_ask);
    const bool pauses = !given.pauses && saved.pauses.value_or(false);
    Strings flags;
    if (pauses) flags.emplace_back("--pause");
    const bool is_mode_implied = mode == Mode::no_ask || (mode == Mode::ask && pauses);
    if (!is_mode_implied) flags.push_back("--" + name_of(mode));
    const Strings tools = given.tools ? default_tools() : saved.tools.value_or(default_tools());
    if (tools != default_tools()) flags.push_back("--tools=" + joined(tools, ","));
    if (!given.model && saved.model) flags.push_back("--model=" + spelled_out_on_one_line(*saved.model));
    if (!given.is_sandboxed && saved.is_sandboxed.value_or(false))
        flags.emplace_back(options.widens_sandbox() ? "--sandbox"
                                                    : "--sandbox, without --writable or --network");
    if (!flags.empty()) note("[Kept from the session: " + joined(flags, " ") + "]", Colour::dim);
}

inline void show_context_size(const ma::ContextSize& size, std::int64_t window) {
    const std::int64_t full = window > 0 ? window : size.threshold;
    const std::string percent = std::to_string(100 * size.tokens / full);
    note("[Context: " + percent + "% of " + std::to_string(full) + " tokens]", Colour::dim);
}

inline void show_end_of_run(const ma::RunResult& run, bool is_quiet) {
    const std::string answer = run.message.text();
    const bool is_final = run || run.reason == ma::EndReason::max_tokens;
    if (is_quiet && is_final && !answer.empty())
        print_or_fail(answer.back() == '\n' ? answer : answer + '\n');
    if (run.reason == ma::EndReason::error) note("Error: " + to_string(*run.error), Colour::red);
    if (run.reason == ma::EndReason::aborted) note("[Aborted]", Colour::yellow);
    const bool has_cost = run || all_tokens(run.usage) > 0;
    if (has_cost && !is_quiet) note(tokens_line(run.usage), Colour::dim);
}

// True if it has warned.
inline bool warn_of_unread_input() {
    if (!input_is_waiting()) return false;
    warn("Standard input is not read. To send it, add a dash: git diff | mini-agent \"review this\" -");
    return true;
}
