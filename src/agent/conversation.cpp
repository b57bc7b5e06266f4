#include "agent/conversation.hpp"

#include "agent/context_size.hpp"
#include "anthropic/anthropic.hpp"
#include "core/text.hpp"
#include "os/wait.hpp"
#include "provider/retry.hpp"

namespace mini_agent::detail {

std::string whole_system_prompt(const AgentOptions& options,
                                const std::optional<std::string>& project_context) {
    const std::string prompt =
        options.system_prompt ? *options.system_prompt : default_system_prompt(options.tools);
    return project_context ? prompt + "\n\n" + *project_context : prompt;
}

Conversation::Conversation(const AgentOptions& settings, Session& session, ContextState& earlier,
                           Observer watcher, const CancelToken& token)
    : options(settings),
      history(history_of(session)),
      state(earlier),
      observer(std::move(watcher)),
      cancel(token),
      provider(options.provider ? options.provider : anthropic_provider()),
      tools_(options.tools.schemas()),
      system_prompt_(whole_system_prompt(options, history.project_context())),
      model_(options.model) {}

void Conversation::set_model(std::string model) {
    if (model == model_) return;
    model_ = std::move(model);
    view = nullptr;
    max_tokens = 0;
}

void Conversation::gather_project_context() {
    if (history.project_context() || !options.project_context) return;
    const std::string text = mend_utf8(options.project_context(cancel));
    fail_if_cancelled(cancel);  // it may be incomplete
    history.set_project_context(text);
    system_prompt_ = whole_system_prompt(options, text);
}

Request Conversation::request(const std::vector<Message>& messages) const {
    return with_room_for_reply({model_, system_prompt_, messages, tools_});
}

// Some servers refuse a request whose input and max_tokens together exceed the window.
Request Conversation::with_room_for_reply(Request request) const {
    const std::int64_t size = std::min<std::int64_t>(options.compaction.context_window, 1000000000);
    // A quarter of the free room is left for the error of our estimate.
    const std::int64_t room =
        size > 0 ? std::max((size - measure_context(request)) / 4 * 3, size / 16 + 1) : 0;
    request.max_tokens = lower_limit(static_cast<int>(room), max_tokens);
    return request;
}

int Conversation::reply_limit(const Request& request) const {
    const int own = provider->requested_max_tokens();
    return own > 0 ? lower_limit(own, request.max_tokens) : 0;
}

std::size_t Conversation::newest_prompt() const {
    const Messages& context = history.messages();
    std::size_t newest = 0;
    for (std::size_t i = 0; i < context.size(); ++i) {
        if (is_prompt(context[i])) newest = i;
        if (context[i].id == prompt_id) break;
    }
    return newest;
}

Result<Message> Conversation::send(Request& request, Purpose purpose) {
    fail_if_cancelled(cancel);
    request.views = options.views;
    request.is_trial = effort.is_searching;
    std::optional<bool> was_paid;  // whether one of the provider's own attempts was
    const EventSink sink = [&](const Event& event) {
        const auto* retry = event.get_if<Retry>();
        if (retry) {
            observer.count(retry->error.usage);
            was_paid = was_paid.value_or(false) || is_billed(retry->error);
            observer.before_retry();
            if (cancel.cancelled()) return;
        }
        if (retry || event.get_if<Warning>() || purpose == Purpose::reply) observer.emit(event);
    };
    Result<Message> reply = purpose == Purpose::reply ? provider->stream(request, sink, cancel)
                                                      : provider->summarize(request, sink, cancel);
    observer.count(reply ? reply->usage : reply.error().usage);
    if (reply) {
        reply->role = Role::assistant;
        return reply;
    }
    fail_if_cancelled(cancel);
    const Error& error = reply.error();
    // After attempts of its own, the provider has also sent the same request again, and a probe. The usage
    // in the error is then that of the probe.
    if (was_paid && !std::exchange(effort.is_searching, true)) effort.requests += 2;
    if (purpose == Purpose::reply && was_paid.value_or(is_billed(error))) ++effort.paid_failures;
    const int refused = lower_limit(error.refused_max_tokens, request.max_tokens);
    if (error.refused_max_tokens == 0 || refused <= least_max_tokens || !may_ask_again()) return reply;
    announce_retry(error);
    limit_replies(request.max_tokens = halved(refused));
    Request lower = request;
    if (!lower.previous_error) lower.previous_error = &error;
    Result<Message> again = send(lower, purpose);
    request.max_tokens = lower.max_tokens;
    return again;
}

void Conversation::announce_retry(const Error& error) {
    observer.before_retry();
    fail_if_cancelled(cancel);
    observer.emit(Retry{++effort.requests, 0, error});
}

void Conversation::limit_replies(int limit) {
    max_tokens = lower_limit(max_tokens, limit);
    if (warned_of_.insert("max_tokens").second)
        observer.emit(Warning{"The server refused the request, so this run asks for a lower max_tokens"});
}

void Conversation::warn_of(const View& used, const Error& refusal) {
    std::string losses;
    for (const std::string& loss : losses_of(used)) {
        if (warned_of_.insert(loss).second) losses += (losses.empty() ? "" : ", or ") + loss;
    }
    if (losses.empty()) return;
    observer.emit(Warning{"The server refused the whole conversation (" + refusal.message +
                          "), so the model does not see " + losses + ". The session keeps everything"});
}

}  // namespace mini_agent::detail
