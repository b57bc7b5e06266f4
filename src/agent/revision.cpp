#include "agent/revision.hpp"

#include "agent/context_size.hpp"
#include "core/access.hpp"
#include "core/blocks.hpp"

namespace mini_agent::detail {

static bool same_blocks(const Message& a, const Message& b) {
    return std::equal(
        a.content.begin(), a.content.end(), b.content.begin(), b.content.end(),
        [](const Block& x, const Block& y) { return Access::identity(x) == Access::identity(y); });
}

Revision Revision::changed(const std::string& loss, const std::function<void(Messages&)>& edit) const {
    Revision next = *this;
    edit(next.messages);
    // What is sent must be what is saved, or the signatures of the reply would not hold.
    const auto first = std::mismatch(next.messages.begin(), next.messages.end(), messages.begin(),
                                     messages.end(), same_blocks)
                           .first;
    if (first == next.messages.end()) return next;
    std::for_each(first, next.messages.end(), [](Message& message) { outdate(message); });
    if (std::find(losses.begin(), losses.end(), loss) == losses.end()) next.losses.push_back(loss);
    return next;
}

Request Revision::request(const Conversation& conversation) const {
    Request made = conversation.request(messages);
    made.max_tokens = lower_limit(made.max_tokens, limits.max_tokens);
    return made;
}

std::vector<std::size_t> Revision::fingerprint() const {
    std::vector<std::size_t> sizes = {static_cast<std::size_t>(limits.max_tokens)};
    for (const Message& message : messages) {
        sizes.push_back(std::hash<std::string>()(message.text()));
        for (const Block& block : message.content) sizes.push_back(block_size(block));
    }
    return sizes;
}

std::optional<Compaction> Revision::save(Conversation& conversation) const {
    History& history = conversation.history;
    const Messages& old = history.messages();
    const std::int64_t before = measure_context(conversation.request());
    // These two have entries of their own, which spare writing the messages again.
    if (any_block(old, is_thinking) && !any_block(messages, is_thinking)) history.drop_thinking();
    const std::optional<std::string> summary = summary_in(messages.front());
    const bool summarized = summary && summary != summary_in(old.front());
    if (summarized)
        history.replace_with_summary(old.size() - std::min(old.size(), messages.size() - 1), *summary);
    history.replace_messages(messages);

    const ServerLimits& known = conversation.limits();
    if (limits.compact_above != known.compact_above || limits.max_tokens != known.max_tokens)
        conversation.learn(limits);
    history.sync();
    if (!summarized) return std::nullopt;
    return Compaction{before, measure_context(conversation.request())};
}

}  // namespace mini_agent::detail
