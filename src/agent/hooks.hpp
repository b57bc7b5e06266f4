// Each run copies the options. The copies of a hook share what it remembers, as those of a tool do.
#pragma once

#include "agent/options.hpp"

namespace mini_agent::detail {

template <class R, class... A>
static void share_between_copies(std::function<R(A...)>& hook) {
    using Hook = std::function<R(A...)>;
    if (!hook) return;
    hook = [shared = share<Hook>(std::move(hook))](A... arguments) {
        const Hook& original = *static_cast<const Hook*>(shared.get());
        return original(std::forward<A>(arguments)...);
    };
}

inline void share_hooks_between_copies(AgentOptions& options) {
    share_between_copies(options.approve);
    share_between_copies(options.project_context);
    share_between_copies(options.after_call);
    share_between_copies(options.before_turn);
}

}  // namespace mini_agent::detail
