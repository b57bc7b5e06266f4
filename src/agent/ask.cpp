#include "agent/ask.hpp"

#include "agent/context_size.hpp"
#include "agent/recovery.hpp"
#include "agent/reduce.hpp"
#include "core/blocks.hpp"
#include "core/failure.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

static void leave_out_images(Conversation& conversation) {
    if (!conversation.limits().no_images || !any_block(conversation.history.messages(), has_image)) return;
    Messages messages = conversation.history.messages();
    drop_images(messages);
    conversation.history.replace_messages(std::move(messages));
    conversation.observer.emit(Warning{"An image is left out, as the server takes none for this model"});
}

static Result<Message> send_and_recover(Conversation& conversation) {
    Result<Message> reply =
        conversation.send(conversation.request(), Conversation::Purpose::reply, conversation.observer.emit);
    // A server that takes a changed request may still refuse it in the middle of its reply.
    for (int round = 0; round < 2; ++round) {
        std::optional<Error> refusal = refusal_in(reply, conversation, conversation.request());
        if (!refusal) break;
        Recovered recovered = recover(conversation, std::move(*refusal), round == 1);
        // If nothing helps, a reply that the window has cut off is better than none.
        if (recovered.saved || !reply || !refusal_in(recovered.reply, conversation, conversation.request()))
            reply = std::move(recovered.reply);
        if (!recovered.saved) break;
    }
    if (reply || reply.error().kind != ErrorKind::history_refused) return reply;
    Error error = reply.error();
    error.kind = ErrorKind::api;
    return error;
}

static void check_stop_reason(const Message& reply) {
    if (reply.stop_reason == "refusal") {
        fail(ErrorKind::refusal, "The model refused to answer" +
                                     (reply.stop_details.empty() ? "" : ": " + one_line(reply.stop_details)));
    }
    if (!is_one_of(reply.stop_reason, {"end_turn", "stop_sequence", "tool_use"}) && !is_cut_off(reply) &&
        !is_paused(reply)) {
        fail(ErrorKind::bad_reply,
             "The reply has an unknown stop reason: \"" + one_line(reply.stop_reason) + "\"");
    }
}

static bool lacks_its_call(const Message& reply) {
    return reply.stop_reason == "tool_use" && blocks_of<ToolUseBlock>(reply).empty();
}

// Whether the model answers a tool's result with neither words nor calls.
static bool is_silent(const Message& reply, const Messages& history) {
    const auto says_something = [](const Block& block) {
        const auto* text = block.get_if<TextBlock>();
        return text ? !is_blank(text->text) : !is_thinking(block);
    };
    return reply.stop_reason == "end_turn" && !any_block(reply, says_something) &&
           !blocks_of<ToolResultBlock>(history.back()).empty();
}

static void warn_if_cut(Conversation& conversation, const Message& reply) {
    if (conversation.state.warned_of_cut || !was_cut_by_server(conversation.history.messages(), reply))
        return;
    conversation.state.warned_of_cut = true;
    conversation.observer.emit(
        Warning{"The server read only " + std::to_string(reported_input(reply)) +
                " tokens of a longer conversation, so it seems to have cut the rest. Give it a larger "
                "window (for Ollama, OLLAMA_CONTEXT_LENGTH), and name that as the context window here"});
}

Message ask(Conversation& conversation) {
    const Messages& history = conversation.history.messages();
    const Error no_call{ErrorKind::bad_reply, "The model stopped to use a tool, but made no call"};
    const Error no_words{ErrorKind::bad_reply, "The model answered a tool's result without words or calls"};

    leave_out_images(conversation);
    Message reply = value_or_fail(send_and_recover(conversation));
    if (lacks_its_call(reply)) {
        conversation.observer.emit(Retry{1, 0, no_call});
        reply = value_or_fail(send_and_recover(conversation));
    } else if (is_silent(reply, history) && !reply.content.empty()) {
        // It began to answer and lost its way. One that writes nothing at all is done, and would say so
        // again.
        conversation.observer.emit(Retry{1, 0, no_words});
        if (Result<Message> again = send_and_recover(conversation)) reply = std::move(*again);
    }
    if (lacks_its_call(reply)) throw Failure(no_call);
    check_stop_reason(reply);
    if (is_silent(reply, history)) conversation.observer.emit(Warning{no_words.message});
    warn_if_cut(conversation, reply);
    return reply;
}

}  // namespace mini_agent::detail
