#include "agent/recovery.hpp"

#include "agent/compaction.hpp"
#include "agent/context_size.hpp"
#include "agent/reduce.hpp"
#include "core/blocks.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

static constexpr int max_recoveries = 6;

static bool rewrite(Conversation& conversation, bool (*change)(std::vector<Message>&),
                    const std::string& warning) {
    std::vector<Message> messages = conversation.history.messages();
    if (!change(messages)) return false;
    conversation.history.replace_messages(std::move(messages));
    conversation.observer.emit(Warning{warning});
    return true;
}

static bool recover(Conversation& conversation, const Error& error, int earlier_recoveries) {
    const std::vector<Message>& messages = conversation.history.messages();
    if (error.kind == ErrorKind::stale_thinking) {
        const bool has_thinking = std::any_of(messages.begin(), messages.end(), [](const Message& message) {
            return std::any_of(message.content.begin(), message.content.end(), is_thinking);
        });
        if (has_thinking) conversation.history.drop_thinking();
        return has_thinking;
    }
    if (error.kind == ErrorKind::bad_image)
        return rewrite(conversation, drop_images,
                       "The server refused an image, so the images so far are left out");
    if (error.kind != ErrorKind::context_overflow || !conversation.options.compaction.enabled) return false;

    const std::int64_t refused = measure_context(conversation.request());
    const std::int64_t room =
        earlier_recoveries == 0 ? std::min(compaction_threshold(conversation), refused) / 4 : 0;
    if (choose_cut(messages, conversation.options.compaction.keep_messages, room, true) == 0) {
        return rewrite(conversation, shorten_largest,
                       "The newest messages alone overflow the window, so the largest are shortened");
    }
    // Below this, a refusal says little about the window, and the next turns should not all be compacted.
    constexpr std::int64_t smallest_ceiling = 4000;
    const bool about_bytes = error.status == 413;
    if (!about_bytes)
        conversation.state.ceiling =
            std::min(conversation.state.ceiling, std::max(refused / 5 * 4, smallest_ceiling));
    return try_compact(conversation, room);
}

Message ask(Conversation& conversation) {
    bool asked_again = false;
    for (int recoveries = 0;; ++recoveries) {
        Result<Message> reply = conversation.send(conversation.request(), Conversation::Purpose::reply,
                                                  conversation.observer.emit);
        if (reply) {
            if (reply->stop_reason != "tool_use" || !blocks_of<ToolUseBlock>(*reply).empty())
                return std::move(*reply);
            reply = Error{ErrorKind::bad_reply, "The model stopped to use a tool, but made no call"};
            if (std::exchange(asked_again, true)) throw Failure(reply.error());
        } else {
            if (recoveries >= max_recoveries || !recover(conversation, reply.error(), recoveries))
                throw Failure(reply.error());
        }
        conversation.observer.emit(Retry{recoveries + 1, 0, reply.error()});
    }
}

}  // namespace mini_agent::detail
