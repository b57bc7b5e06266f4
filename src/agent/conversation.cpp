#include "agent/conversation.hpp"

#include "anthropic/anthropic.hpp"
#include "core/text.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

Conversation::Conversation(const AgentOptions& settings, Session& session, WindowKnowledge& knowledge,
                           Observer watcher, const CancelToken& token)
    : options(settings),
      history(history_of(session)),
      window(knowledge),
      observer(std::move(watcher)),
      cancel(token),
      provider(options.provider ? options.provider : anthropic_provider()),
      tools_(options.tools.schemas()),
      system_prompt_(options.system_prompt ? *options.system_prompt : default_system_prompt(options.tools)) {
    if (history.project_context()) system_prompt_ += "\n\n" + *history.project_context();
}

void Conversation::gather_project_context() {
    if (history.project_context() || !options.project_context) return;
    const std::string text = mend_utf8(options.project_context(cancel));
    fail_if_cancelled(cancel);  // it may be incomplete
    history.set_project_context(text);
    system_prompt_ += "\n\n" + text;
}

Request Conversation::request() const { return {options.model, system_prompt_, history.messages(), tools_}; }

}  // namespace mini_agent::detail
