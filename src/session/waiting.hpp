// What a branch says about its first call that has no result. agent/calls.cpp has the states of a call.
#pragma once

#include "session/facts.hpp"

namespace mini_agent::detail {

struct Wait {
    std::optional<WaitingEntry> question;  // if the call waits
    std::string question_id;
    std::optional<DecisionEntry> decision;  // the newest on that question, if it holds
    // Whether entries of another branch have been written since. The call may have run on that branch.
    bool is_overtaken = false;

    bool is_answered() const { return decision && decision->result; }
};

// Follows the entries of a branch, from the oldest on.
class WaitTracker {
public:
    void apply(const SessionEntry& entry, Position position) {
        const bool ends_wait = holds_message(entry) || is_a<CallBeginsEntry>(entry) ||
                               is_a<SubAgentEntry>(entry) || is_a<RewindEntry>(entry) ||
                               is_a<LostEntry>(entry);
        if (ends_wait) {
            start_over(position);
        } else if (is_a<WaitingEntry>(entry)) {
            take_question(entry, position);
        } else if (is_a<DecisionEntry>(entry) && wait_.question) {
            wait_.decision = read_as<DecisionEntry>(entry);
            decided_at_ = position;
        }
    }

    // All entries that were written after `undisturbed_from` are on this branch.
    Wait wait(Position undisturbed_from) const {
        Wait wait = wait_;
        wait.is_overtaken = since_ < undisturbed_from || (wait.question && wait.question->is_overtaken);
        if (decided_at_ < undisturbed_from) wait.decision.reset();
        return wait;
    }

private:
    void start_over(Position position) {
        if (wait_.question) wait_ = {};
        since_ = position;
    }

    void take_question(const SessionEntry& entry, Position position) {
        auto question = read_as<WaitingEntry>(entry);
        if (!question.call) return;
        start_over(position);
        wait_.question = std::move(question);
        wait_.question_id = entry.id;
    }

    Wait wait_;
    Position since_ = 0;  // of the question, or else of the newest entry that would have ended a wait
    Position decided_at_ = 0;
};

}  // namespace mini_agent::detail
