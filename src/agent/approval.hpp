#pragma once

#include <functional>

#include "core/message.hpp"

namespace mini_agent {

// The question whether a call may run. Answer it inside the hook, or pass a copy to another thread and answer
// there: the run waits until the first answer or an abort. If every copy is destroyed without an answer, the
// call is denied. All members are safe from any thread, also after the run has ended.
class Approval {
public:
    // Its input has been validated.
    const ToolUseBlock& call() const;

    void allow() const;
    // Runs the call with this input, which is validated again. The model is told of the change.
    void allow_with(Json input) const;
    // The reason goes to the model.
    void deny(std::string reason = "") const;
    // False once it is answered or the run is aborted.
    bool pending() const;

private:
    friend struct detail::Access;
    struct State;
    explicit Approval(std::shared_ptr<State> state) : state_(std::move(state)) {}
    std::shared_ptr<State> state_;
};

}  // namespace mini_agent
