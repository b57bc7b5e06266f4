// A changed copy of the context. Recovery sends it, and saves it only if the server takes it.
#pragma once

#include "agent/conversation.hpp"
#include "agent/reduce.hpp"

namespace mini_agent::detail {

struct Revision {
    explicit Revision(const Conversation& conversation)
        : messages(conversation.history.messages()), limits(conversation.limits()) {
        join_newest_prompts(messages, conversation.new_prompts);
    }

    // A copy with `edit` applied. `loss` says what the model then no longer sees.
    Revision changed(const std::string& loss, const std::function<void(Messages&)>& edit) const;

    Request request(const Conversation& conversation) const;

    // Tells apart revisions that would make different requests.
    std::vector<std::size_t> fingerprint() const;

    // Makes this the history, and saves its limits. Returns the event for a summary, if it has a new one.
    std::optional<Compaction> save(Conversation& conversation) const;

    Messages messages;
    ServerLimits limits;
    std::vector<std::string> losses;
};

}  // namespace mini_agent::detail
