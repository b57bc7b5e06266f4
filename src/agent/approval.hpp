#pragma once

#include <functional>

#include "tools/tool.hpp"

namespace mini_agent {

// The question whether a call may run. Answer it inside the hook, or pass a copy to another thread and answer
// there: the run waits until the first answer or an abort. If every copy is destroyed without an answer, the
// call is denied. All members are safe from any thread, also after the run has ended.
class Approval {
public:
    // The call in question. Its input has been validated.
    const ToolUseBlock& call() const;
    // These give Tool::preview() and Tool::preview_result() of the call. An answer or an abort ends them. An
    // approval is for the change that they have last shown: if the call would make another by the time that
    // it is allowed, the hook is asked again.
    Result<std::string> preview() const;
    ToolResult preview_result() const;

    // Lets the call run.
    void allow() const;
    // Runs the call with this input, and tells the model if that differs from its own. If the input is not
    // valid, the tool does not run, and the model gets the faults.
    void allow_with(Json input) const;
    // Turns the call down, and tells the model the reason. That counts as the user's word, so it outlives a
    // summary. For a reason that is not theirs, or that holds only for now, give an error to answer().
    void deny(std::string reason = "") const;
    // Gives the model this result, such as the error of a preview, and does not run the call.
    void answer(ToolResult result) const;
    // Saves the question in the session, and ends the run with EndReason::paused. Agent::allow() or
    // Agent::deny() answers it later, in any process.
    void defer(Json details = {}) const;
    // False once it is answered, the hook has thrown, or the run is aborted.
    bool pending() const;

private:
    friend struct detail::Access;
    struct State;
    explicit Approval(std::shared_ptr<State> state) : state_(std::move(state)) {}
    std::shared_ptr<State> state_;
};

}  // namespace mini_agent
