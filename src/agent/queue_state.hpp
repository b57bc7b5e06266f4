// What is behind a MessageQueue.
#pragma once

#include <list>
#include <mutex>

#include "agent/queue.hpp"
#include "core/blocks.hpp"
#include "core/shared.hpp"
#include "core/text.hpp"

namespace mini_agent {

struct MessageQueue::State {
    bool has_waiting() {
        const std::lock_guard lock(mutex);
        return !steering.empty() || !follow_ups.empty();
    }

    // The oldest steering message; if there is none and `or_follow_up`, the oldest follow-up.
    std::optional<Message> take(bool or_follow_up) {
        const std::lock_guard lock(mutex);
        if (!steering.empty()) return take_first(steering, Author::steering);
        if (or_follow_up && !follow_ups.empty()) return take_first(follow_ups, Author::user);
        return std::nullopt;
    }

    static Message take_first(std::list<std::string>& list, Author author) {
        const Block text = TextBlock{std::move(list.front())};
        list.pop_front();
        return detail::message_from(author, {text});
    }

    // Empties the queue into `undelivered`.
    void hand_back(std::vector<QueuedMessage>& undelivered) {
        const std::lock_guard lock(mutex);
        for (std::list<std::string>* list : {&cancelled, &steering, &follow_ups}) {
            for (std::string& text : *list) undelivered.push_back({std::move(text), list == &cancelled});
            list->clear();
        }
    }

    std::mutex mutex;
    std::list<std::string> cancelled;
    std::list<std::string> steering;
    std::list<std::string> follow_ups;
};

MessageQueue::MessageQueue() : state_(detail::new_shared<State>()) {}

void MessageQueue::steer(std::string text) const {
    if (detail::is_blank(text)) return;
    const std::lock_guard lock(state_->mutex);
    state_->cancelled.splice(state_->cancelled.end(), state_->follow_ups);
    state_->steering.push_back(std::move(text));
}

void MessageQueue::follow_up(std::string text) const {
    if (detail::is_blank(text)) return;
    const std::lock_guard lock(state_->mutex);
    state_->follow_ups.push_back(std::move(text));
}

}  // namespace mini_agent
