// Finding out whether a failure lies in the history. Servers word that in too many ways to tell by reading.
#pragma once

#include <set>

#include "anthropic/errors.hpp"
#include "anthropic/repair.hpp"
#include "anthropic/window.hpp"
#include "core/text.hpp"
#include "provider/retry.hpp"

namespace mini_agent::detail {

// How to go on after a request has failed and its retries are used up. Neither function retries.
struct Diagnosis {
    std::function<Message()> resend;
    std::function<Message(const Request&)> probe;
    EventSink on_event;
    int paid_failures;
};

// The block of the history that a path such as "messages.2.content.0" names in the request, or null.
static const Block* block_at(std::string_view path, const std::vector<Part>& parts) {
    const std::vector<std::string_view> steps = split(path, ".: ");
    int message = 0;
    int block = 0;
    if (steps.size() < 4 || !parse_int(steps[1], message) || !parse_int(steps[3], block)) return nullptr;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (i > 0 && !share_a_message(parts[i - 1], parts[i])) --message;
        if (message != 0) continue;
        if (block == 0) return parts[i].block;
        --block;
    }
    return nullptr;
}

// Checks what the server complains of against what it was sent, and notes the blocks that it points at.
inline void relate_to_request(ApiFailure& failure, const Request& request, const std::vector<Part>& parts,
                              const Json& max_tokens) {
    Error& error = failure.error;
    std::set<const void*> named;
    for (const std::string& path : failure.paths) named.insert(block_at(path, parts));
    for (std::size_t m = 0; m < request.messages.size(); ++m) {
        for (std::size_t b = 0; b < request.messages[m].content.size(); ++b) {
            if (named.count(&request.messages[m].content[b]) != 0) error.blocks.emplace_back(m, b);
        }
    }
    // A word such as "image" explains nothing about a request that has none.
    const bool blames_no_image =
        error.kind == ErrorKind::bad_image && !any_block(request.messages, is_attachment);
    const bool blames_no_thinking =
        error.kind == ErrorKind::stale_thinking && !any_block(request.messages, is_thinking);
    if (blames_no_image || blames_no_thinking) error.kind = ErrorKind::api;

    const bool could_ask_for_less =
        max_tokens.is_number() && max_tokens > least_max_tokens && request.max_tokens != least_max_tokens;
    if (failure.names_max_tokens && could_ask_for_less) error.refused_max_tokens = max_tokens.get<int>();
}

static bool names_its_cause(const Error& error) {
    return is_named_overflow(error) || error.kind == ErrorKind::stale_thinking ||
           error.refused_max_tokens > 0;
}

static bool is_one_prompt_of_text(const Messages& messages) {
    return messages.empty() ||
           (messages.size() == 1 && blocks_of<TextBlock>(messages[0]).size() == messages[0].content.size());
}

[[noreturn]] static void fail_as_rejection(Error error) {
    if (!is_rejection(error)) error.kind = ErrorKind::history_refused;
    throw Failure(std::move(error));
}

[[noreturn]] static void fail_for_good(Error error) {
    if (is_rejection(error)) error.kind = ErrorKind::api;
    throw Failure(std::move(error));
}

// Returns the reply if the same request passes now. Otherwise it fails, with an error that is_rejection()
// only if the server names a cause, or takes a fresh conversation.
inline Message diagnose(const Failure& first, const Request& request, bool is_summary, const Diagnosis& how) {
    Error error = first.error;
    if (names_its_cause(error) || !request.views) throw Failure(error);
    if (!first.may_lie_in_history) fail_for_good(error);
    if (request.is_trial) fail_as_rejection(error);
    if (!is_summary && is_one_prompt_of_text(request.messages)) throw Failure(error);
    if (is_billed(error) && how.paid_failures >= 2) fail_for_good(error);

    // A gateway may have one bad node, or an outage may just have ended.
    if (how.on_event) how.on_event(Retry{1, 0, error});
    try {
        return how.resend();
    } catch (const Failure& again) {
        if (names_its_cause(again.error)) throw;
        const bool has_paid_twice = is_billed(again.error) && how.paid_failures > 0;
        if (!again.may_lie_in_history || has_paid_twice) fail_for_good(again.error);
        if (how.on_event) how.on_event(Retry{2, 0, again.error});
    }
    // Some gateways want at least 16 tokens of output.
    const Messages one_line = {{Role::user, {TextBlock{"Say OK."}}}};
    const Result<Message> taken = guarded([&] {
        return how.probe({request.model, request.system_prompt, one_line, request.tools, 16});
    });
    if (!taken && taken.error().kind == ErrorKind::aborted) throw Failure(taken.error());
    error.usage = usage_of(taken);
    if (!taken) fail_for_good(error);
    fail_as_rejection(error);
}

}  // namespace mini_agent::detail
