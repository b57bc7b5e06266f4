// Getting one reply: sending, the cures for named causes, and the search through views.
#include "agent/run.hpp"
#include "anthropic/window.hpp"
#include "provider/retry.hpp"

namespace mini_agent::detail {

static constexpr int max_requests = 16;

// Whether this turn is still within the bounds of recovery.
static bool may_ask_again(const Run& run) {
    return run.effort.requests < max_requests && run.effort.paid_failures < 2;
}

// The most tokens that the provider will ask for under this limit; 0 if that is not known.
static int reply_limit(const Run& run, int limit) {
    const int own = run.provider->requested_max_tokens();
    return own > 0 ? lower_limit(own, limit) : 0;
}

static void limit_replies(Run& run, int limit) {
    run.max_tokens = lower_limit(run.max_tokens, limit);
    if (run.warned_of.insert("max_tokens").second)
        run.tell(Warning{"The server refused the request, so this run asks for a lower max_tokens"});
}

void announce_retry(Run& run, const Error& error) {
    run.check_budget_before_retry();
    fail_if_cancelled(run.cancel);
    run.tell(Retry{++run.effort.requests, 0, error});
}

void warn_of(Run& run, const View& view, const Error& refusal) {
    std::string losses;
    for (const std::string& loss : losses_of(view)) {
        if (run.warned_of.insert(loss).second) losses += (losses.empty() ? "" : ", or ") + loss;
    }
    if (losses.empty()) return;
    run.tell(Warning{concat("The server refused the whole conversation (", refusal.message,
                            "), so the model does not see ", losses, ". The session keeps everything")});
}

Sent send(Run& run, Request& request, Purpose purpose) {
    fail_if_cancelled(run.cancel);
    request.views = run.options.views;
    request.is_trial = run.effort.is_searching;
    std::optional<bool> was_paid;  // whether one of the provider's own attempts was
    const EventSink sink = [&](const Event& event) {
        const auto* retry = event.get_if<Retry>();
        if (retry) {
            run.count(retry->error.usage);
            was_paid = was_paid.value_or(false) || is_billed(retry->error);
            run.check_budget_before_retry();
            if (run.cancel.cancelled()) return;
        }
        if (retry || event.get_if<Warning>() || purpose == Purpose::reply) run.tell(event);
    };
    Result<Message> reply = purpose != Purpose::summary ? run.provider->stream(request, sink, run.cancel)
                                                        : run.provider->summarize(request, sink, run.cancel);
    run.count(reply ? reply->usage : reply.error().usage);
    if (reply) {
        reply->role = Role::assistant;
        std::optional<Error> overflow =
            overflow_in(*reply, reply_limit(run, request.max_tokens), reply_limit(run, run.max_tokens));
        return {std::move(reply), std::move(overflow)};
    }
    fail_if_cancelled(run.cancel);
    const Error& error = reply.error();
    // After attempts of its own, the provider has also sent the same request again, and a probe. The usage
    // in the error is then that of the probe.
    if (was_paid && !std::exchange(run.effort.is_searching, true)) run.effort.requests += 2;
    if (purpose == Purpose::reply && was_paid.value_or(is_billed(error))) ++run.effort.paid_failures;
    const int refused = lower_limit(error.refused_max_tokens, request.max_tokens);
    if (error.refused_max_tokens == 0 || refused <= least_max_tokens || !may_ask_again(run))
        return {error, is_refusal(error) ? std::optional(error) : std::nullopt};
    announce_retry(run, error);
    limit_replies(run, request.max_tokens = halved(refused));
    return send(run, request, purpose);
}

// Sends the context, and then changed requests until the server takes one. A cause that the server names gets
// its cure, and anything else is tried with views. Each try_ function returns true if the search is over.
class Search {
public:
    explicit Search(Run& run) : run_(run), context_(run.context()) {}

    Result<Message> go() {
        (void)(try_with_cures(run_.view) || try_remembered_view() || try_lower_limits() || try_views());
        // If nothing has helped, the first answer stands: an error, or a reply that the window has cut off.
        Outcome& outcome = refusal_ ? first_ : last_;
        if (!outcome.reply) return for_the_host(outcome.reply.error());
        if (outcome.drops_thinking) run_.log.append({meta_entry("drop_thinking")});
        if (outcome.view != run_.view) warn_of(run_, outcome.view, *cause_);
        if (outcome.max_tokens > 0 && outcome.view == base_) limit_replies(run_, outcome.max_tokens);
        outcome.reply->view = run_.view = outcome.view;
        return std::move(outcome.reply);
    }

private:
    struct Outcome {
        View view{};
        int max_tokens = 0;
        bool drops_thinking = false;
        Result<Message> reply = Error{};
    };

    bool try_with_cures(const View& view) {
        base_ = view;
        while (!try_request(base_)) {
            const bool is_stale = refusal_->kind == ErrorKind::stale_thinking;
            if (is_stale && !drops_thinking_ && any_block(context_, is_thinking)) {
                drops_thinking_ = true;
            } else if (!compact()) {
                return false;
            }
        }
        return true;
    }

    bool try_remembered_view() {
        run_.effort.is_searching = true;
        const View view = view_of_newest_reply(context_);
        return base_.is_null() && !view.is_null() && depth_of(view) <= allowed_depth() &&
               try_with_cures(view);
    }

    // Some servers count max_tokens against the window.
    bool try_lower_limits() {
        if (!is_named_overflow(*refusal_) || last_.reply) return false;
        for (int limit = reply_limit(run_, run_.request(context_).max_tokens); limit > least_max_tokens;) {
            limit = halved(limit);
            if (try_request(base_, limit)) return true;
        }
        return false;
    }

    bool try_views() {
        const std::vector<Row> rows = rows_for(base_, context_, blamed_);
        const auto is_unnamed = [&] { return cause_->kind == ErrorKind::history_refused; };
        // Rows may fail for max_tokens, which not every server names.
        const auto may_lower = [&] {
            return (is_unnamed() || is_named_overflow(*cause_)) && !last_.reply &&
                   reply_limit(run_, run_.request(context_).max_tokens) > least_max_tokens;
        };
        // The allowed depth can grow on the way, as when a request without images is refused too.
        const auto try_each = [&](int max_tokens) {
            return any_of(rows, [&](const Row& row) {
                // Summaries may have used up most requests, so the last are kept for those that ask least.
                const int left = max_requests - run_.effort.requests;
                if (left <= 3 && &rows.back() - &row >= left && allowed_depth() == Depth::anything)
                    return false;
                return row.depth <= allowed_depth() &&
                       try_request(row.view, left == 1 && may_lower() ? least_max_tokens : max_tokens);
            });
        };
        if (try_each(0)) return true;
        if (!may_lower()) return false;
        return (is_unnamed() && try_request(base_, least_max_tokens)) || try_each(least_max_tokens);
    }

    Depth allowed_depth() const {
        if (!run_.options.views || cause_->kind == ErrorKind::stale_thinking) return Depth::nothing;
        if (cause_->kind == ErrorKind::bad_image) return Depth::attachments;
        if (run_.options.compaction.enabled) return Depth::anything;
        return is_named_overflow(*cause_) ? Depth::nothing : Depth::thinking;
    }

    // There is one compaction at most, and it clears the view.
    bool compact() {
        if (!is_named_overflow(*refusal_) || !run_.options.compaction.enabled || is_mostly_unseen() ||
            std::exchange(has_compacted_, true) || !compact_after(run_, *refusal_)) {
            return false;
        }
        base_ = nullptr;
        return true;
    }

    // If so, a summary would give up the history for a prompt or a result that may never fit.
    bool is_mostly_unseen() const {
        const auto tokens = [](const View& view, const Messages& messages) {
            const Messages shown = shown_under(never_shown(view), messages).value_or(messages);
            return estimate_tokens(shown, 0, shown.size());
        };
        Messages answered = context_;
        answered.resize(first_unseen(context_));
        return 2 * tokens(view_of_newest_reply(context_), answered) < tokens(base_, context_);
    }

    bool try_request(const View& view, int max_tokens = 0) {
        if (refusal_) announce_retry(run_, *refusal_);
        std::optional<Messages> changed = shown_under(view, context_);
        if (drops_thinking_ && !changed) changed = context_;
        for (std::size_t i = 0; drops_thinking_ && i < changed->size(); ++i) drop_thinking((*changed)[i]);
        Request request = run_.request(changed ? *changed : context_);
        request.max_tokens = lower_limit(request.max_tokens, max_tokens);
        request.previous_error = cause_ ? &*cause_ : nullptr;

        Sent sent = send(run_, request, Purpose::reply);
        last_ = {view, max_tokens, drops_thinking_, std::move(sent.reply)};
        refusal_ = last_.reply && !run_.options.compaction.enabled ? std::nullopt : sent.refusal;
        if (!refusal_) {
            if (last_.reply) warn_if_cut(request, *last_.reply);
            return true;
        }
        if (last_.reply) ++run_.effort.paid_failures;
        if (view == run_.view) first_ = last_;
        // A second fault that allows less must not end the search for the first.
        const bool keeps_cause =
            cause_ &&
            (cause_->kind == ErrorKind::history_refused ||
             (cause_->kind == ErrorKind::context_overflow && refusal_->kind == ErrorKind::bad_image));
        if (!keeps_cause) cause_ = refusal_;
        for (const auto& [message, block] : refusal_->blocks) {
            if (message < request.messages.size() && block < request.messages[message].content.size())
                blamed_.push_back(request.messages[message].content[block]);
        }
        return !may_ask_again(run_);
    }

    void warn_if_cut(const Request& request, const Message& reply) {
        if (run_.log.notes.warned_of_cut || !was_cut_by_server(request.messages, reply)) return;
        run_.log.notes.warned_of_cut = true;
        run_.tell(Warning{
            concat("The server read only ", reported_input(reply),
                   " tokens of a longer conversation, so it seems to have cut the rest. Give it a larger "
                   "window (for Ollama, OLLAMA_CONTEXT_LENGTH), and name that as the context window here")});
    }

    Run& run_;
    const Messages& context_;
    View base_;                     // the view that rows are added to
    Outcome first_, last_;          // the newest under the run's own view, and the newest of all
    std::optional<Error> refusal_;  // in `last_`
    std::optional<Error> cause_;    // the refusal that decides which views are tried
    std::vector<Block> blamed_;
    bool drops_thinking_ = false;
    bool has_compacted_ = false;
};

// A history that keeps what the model has declined is declined again.
static std::string way_out_of_refusal(const Messages& context) {
    std::size_t kept = first_unseen(context);
    // Results go together with their calls.
    if (kept > 0 && (kept == context.size() || !is_prompt(context[kept]))) --kept;
    return "what it declined is still in the history, so branch to before it: " +
           (kept == 0 ? "the start, or a new session" : "the entry " + context[kept - 1].id);
}

static void check_stop_reason(const Message& reply, const Messages& context) {
    if (reply.stop_reason == "refusal") {
        Error error{ErrorKind::refusal, "The model refused to answer"};
        if (!reply.stop_details.empty()) error.message += ": " + one_line(reply.stop_details);
        error.type = one_line(reply.stop_category);
        error.hint = way_out_of_refusal(context);
        throw Failure(std::move(error));
    }
    if (!is_one_of(reply.stop_reason, {"end_turn", "stop_sequence", "tool_use"}) && !is_cut_off(reply) &&
        !is_paused(reply)) {
        const std::string reason = one_line(reply.stop_reason);
        throw Failure({ErrorKind::bad_reply,
                       reason == "schema_enforcement_failed"
                           ? "The reply broke the schema that it had to follow"
                           : concat("The reply has an unknown stop reason: \"", reason, "\""),
                       0, reason});
    }
}

static bool lacks_its_call(const Message& reply) {
    return reply.stop_reason == "tool_use" && blocks_of<ToolUseBlock>(reply).empty();
}

// Whether the model answers a tool's result with neither words nor calls.
static bool is_silent(const Message& reply, const Messages& history) {
    const auto says_something = [](const Block& block) {
        const auto* text = block.get_if<TextBlock>();
        return text ? !is_blank(text->text) : !is_thinking(block);
    };
    return reply.stop_reason == "end_turn" && !any_block(reply, says_something) &&
           !blocks_of<ToolResultBlock>(history.back()).empty();
}

Message next_reply(Run& run) {
    const Messages& context = run.context();
    const Error no_call{ErrorKind::bad_reply, "The model stopped to use a tool, but made no call"};
    const Error no_words{ErrorKind::bad_reply, "The model answered a tool's result without words or calls"};

    run.effort = {};
    Message reply = value_or_fail(Search(run).go());
    if (lacks_its_call(reply) && may_ask_again(run)) {
        announce_retry(run, no_call);
        reply = value_or_fail(Search(run).go());
    } else if (is_silent(reply, context) && !reply.content.empty() && may_ask_again(run)) {
        // It began to answer and lost its way. One that writes nothing at all is done, and would say so
        // again.
        announce_retry(run, no_words);
        if (Result<Message> again = Search(run).go()) reply = std::move(*again);
    }
    if (lacks_its_call(reply)) throw Failure(no_call);
    check_stop_reason(reply, context);
    if (is_silent(reply, context)) run.tell(Warning{no_words.message});
    return reply;
}

}  // namespace mini_agent::detail
