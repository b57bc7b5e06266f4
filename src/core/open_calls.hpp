// Pairing calls with their results, to find the calls that have none.
#pragma once

#include "core/message.hpp"

namespace mini_agent::detail {

// What the model is told of a call that has no result.
inline ToolResultBlock unknown_outcome(std::string id) {
    return {std::move(id),
            "This call was interrupted and its outcome is unknown. Check whether it took effect before "
            "repeating it.",
            true};
}

inline ToolResultBlock never_began(std::string id) {
    return {std::move(id), "This call had not begun when the run was interrupted, so it did not run.", true};
}

// The calls of one reply, each with its result once that has come. The blocks must outlive it.
class OpenCalls {
public:
    struct Pair {
        const ToolUseBlock* call;
        const Block* result = nullptr;
    };

    void add(const ToolUseBlock& call) { pairs_.push_back({&call}); }

    // Gives a result to the first call with its id that has none. False if there is no such call.
    bool answer(const Block& result) {
        const std::string& id = result.get_if<ToolResultBlock>()->tool_use_id;
        while (answered_ < pairs_.size() && pairs_[answered_].result) ++answered_;
        for (std::size_t i = answered_; i < pairs_.size(); ++i) {
            if (pairs_[i].result || pairs_[i].call->id != id) continue;
            pairs_[i].result = &result;
            return true;
        }
        return false;
    }

    void clear() {
        pairs_.clear();
        answered_ = 0;
    }

    const std::vector<Pair>& pairs() const { return pairs_; }

private:
    std::vector<Pair> pairs_;
    std::size_t answered_ = 0;  // this many at the start have their results
};

}  // namespace mini_agent::detail
