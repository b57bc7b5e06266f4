// Getting a reply that can join the history. recovery.hpp deals with a server that gives none.
#include "agent/recovery.hpp"

namespace mini_agent::detail {

// A history that keeps what the model has declined is declined again.
static std::string way_out_of_refusal(const Messages& context) {
    std::size_t kept = first_unseen(context);
    // Results go together with their calls.
    const bool declined_a_prompt = kept < context.size() && is_prompt(context[kept]);
    if (kept > 0 && !declined_a_prompt) --kept;
    const std::string place = kept == 0 ? "the start, or a new session" : "the entry " + context[kept - 1].id;
    return "what it declined is still in the history, so branch to before it: " + place;
}

static Error refusal_in(const Message& reply, const Messages& context) {
    Error error{ErrorKind::refusal, "The model refused to answer"};
    if (!reply.stop_details.empty()) error.message += ": " + one_line(reply.stop_details);
    error.type = one_line(reply.stop_category);
    error.hint = way_out_of_refusal(context);
    return error;
}

static void check_stop_reason(const Message& reply, const Messages& context) {
    if (reply.stop_reason == "refusal") throw Failure(refusal_in(reply, context));
    const bool is_whole = is_one_of(reply.stop_reason, {"end_turn", "stop_sequence", "tool_use"});
    if (is_whole || is_cut_off(reply) || is_paused(reply)) return;

    Error error{ErrorKind::bad_reply};
    error.type = one_line(reply.stop_reason);
    error.message = error.type == "schema_enforcement_failed"
                        ? "The reply broke the schema that it had to follow"
                        : concat("The reply has an unknown stop reason: \"", error.type, "\"");
    throw Failure(std::move(error));
}

static bool lacks_its_call(const Message& reply) {
    return reply.stop_reason == "tool_use" && !has_calls(reply);
}

static bool says_something(const Block& block) {
    const auto* text = block.get_if<TextBlock>();
    return text ? !is_blank(text->text) : !is_thinking(block);
}

// Whether the model answers a tool's result with neither words nor calls.
static bool is_silent(const Message& reply, const Messages& context) {
    return reply.stop_reason == "end_turn" && !any_block(reply, says_something) &&
           has_results(context.back());
}

Message next_reply(Run& run) {
    const Messages& context = run.context();
    const Error no_call{ErrorKind::bad_reply, "The model stopped to use a tool, but made no call"};
    const Error no_words{ErrorKind::bad_reply, "The model answered a tool's result without words or calls"};

    Sender sender(run);
    Message reply = value_or_fail(Recovery(run, sender).get_reply());
    // A model that writes nothing at all is done, and would say so again.
    const bool has_lost_its_way = is_silent(reply, context) && !reply.content.empty();
    if (lacks_its_call(reply) && sender.may_ask_again()) {
        sender.announce_retry(no_call);
        reply = value_or_fail(Recovery(run, sender).get_reply());
    } else if (has_lost_its_way && sender.may_ask_again()) {
        sender.announce_retry(no_words);
        if (Result<Message> again = Recovery(run, sender).get_reply()) reply = std::move(*again);
    }
    if (lacks_its_call(reply)) throw Failure(no_call);
    check_stop_reason(reply, context);
    if (is_silent(reply, context)) run.tell(Warning{no_words.message});
    return reply;
}

}  // namespace mini_agent::detail
