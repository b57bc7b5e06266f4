#include "agent/approval.hpp"

#include <mutex>

#include "agent/calls.hpp"
#include "core/access.hpp"

namespace mini_agent {

struct Approval::State {
    void answer(detail::Verdict given) {
        const std::lock_guard<std::mutex> lock(mutex);
        if (settled.cancelled()) return;
        verdict = std::move(given);
        settled.cancel();
    }

    ToolUseBlock call;
    CancelToken settled;  // a child of the run's token, so that one wait serves for an answer and an abort
    std::mutex mutex;
    detail::Verdict verdict{"the run was aborted"};
};

const ToolUseBlock& Approval::call() const { return state_->call; }
void Approval::allow() const { state_->answer({}); }
void Approval::allow_with(Json input) const { state_->answer({std::nullopt, std::move(input)}); }
void Approval::deny(std::string reason) const { state_->answer({std::move(reason)}); }
bool Approval::pending() const { return !state_->settled.cancelled(); }

detail::Verdict detail::ask_approval(const std::function<void(Approval)>& hook, ToolUseBlock call,
                                     const CancelToken& cancel) {
    using State = StateOf<Approval>;
    const auto state = std::make_shared<State>();
    state->call = std::move(call);
    state->settled = cancel.child();
    // The hook's copies count apart from ours, so that we learn when the last of them goes.
    const auto on_last_copy = [state](State* /*same*/) {
        state->answer({"nobody answered the request for approval"});
    };
    hook(Access::make<Approval>(std::shared_ptr<State>(state.get(), on_last_copy)));
    state->settled.wait_for(std::chrono::milliseconds::max());
    const std::lock_guard<std::mutex> lock(state->mutex);
    return state->verdict;
}

}  // namespace mini_agent
