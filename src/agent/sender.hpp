// Sending the requests for one reply or one summary, and keeping their number within bounds.
#pragma once

#include "agent/whole_deltas.hpp"
#include "anthropic/window.hpp"
#include "provider/retry.hpp"

namespace mini_agent::detail {

enum class Purpose { reply, summary, summary_in_place };

struct Response {
    Result<Message> reply = Error{};
    // Set if a changed request may do better. A reply that the window has cut off counts as rejected too.
    std::optional<Error> rejection{};
};

class Sender {
public:
    explicit Sender(Run& run) : run_(run) {}

    // Asks the provider, and counts what that has cost. While the server objects to max_tokens, it halves
    // that, for the rest of the run and in `request`.
    Response send(Request& request, Purpose purpose) {
        while (true) {
            Result<Message> reply = ask_provider(request, purpose);
            if (reply) return with_overflow_if_any(std::move(*reply), request);
            const Error& error = reply.error();
            const int rejected_limit = lower_limit(error.refused_max_tokens, request.max_tokens);
            const bool may_be_lowered = error.refused_max_tokens > 0 && rejected_limit > least_max_tokens;
            if (!may_be_lowered || !may_ask_again()) {
                if (is_rejection(error)) return {error, error};
                return {error};
            }
            announce_retry(error);
            request.max_tokens = halved(rejected_limit);
            concede_max_tokens(request.max_tokens);
        }
    }

    // ---- The bounds. They count our own requests, after the first. A provider bounds its retries itself.

    int requests_left() const { return max_further_requests - further_requests_; }
    bool may_ask_again() const { return requests_left() > 0 && paid_failures_ < max_paid_failures; }
    void count_request() { ++further_requests_; }
    void count_paid_failure() { ++paid_failures_; }
    // From now on the provider sends each request once, without waiting.
    void end_provider_retries() { are_retries_over_ = true; }

    // Counts a request that is about to be sent because of `error`, and tells the host.
    void announce_retry(const Error& error) {
        run_.check_budget_before_retry();
        fail_if_cancelled(run_.cancel);
        count_request();
        run_.tell(Retry{further_requests_, 0, error});
    }

    // ---- What the run gives up

    // The most tokens that the provider will ask for under this limit; 0 if that is not known.
    int reply_limit(int max_tokens) const {
        const int own = run_.provider->requested_max_tokens();
        return own > 0 ? lower_limit(own, max_tokens) : 0;
    }

    void concede_max_tokens(int limit) {
        Concessions& concessions = run_.concessions;
        concessions.max_tokens = lower_limit(concessions.max_tokens, limit);
        if (concessions.has_reported_max_tokens) return;
        concessions.has_reported_max_tokens = true;
        run_.tell(Warning{"The server refused the request, so this run asks for a lower max_tokens"});
    }

    // Warns of the losses of `view` that are new in this run.
    void report_losses(const View& view, const Error& rejection) {
        Strings losses;
        for (const Cut& cut : cuts_of(view)) {
            const char* loss = cut_kinds[cut.kind].loss;
            const bool is_new = run_.concessions.reported_losses.insert(loss).second;
            if (is_new) losses.emplace_back(loss);
        }
        if (losses.empty()) return;
        run_.tell(Warning{concat("The server refused the whole conversation (", rejection.message,
                                 "), so the model does not see ", join_with(losses, ", or "),
                                 ". The session keeps everything")});
    }

private:
    static constexpr int max_further_requests = 14;
    static constexpr int max_paid_failures = 2;

    // What a provider's Retry events have told of its own attempts.
    struct OwnAttempts {
        bool have_failed = false;
        bool were_billed = false;
    };

    Result<Message> ask_provider(Request& request, Purpose purpose) {
        fail_if_cancelled(run_.cancel);
        request.views = run_.options.views;
        request.is_trial = are_retries_over_;
        OwnAttempts attempts;
        WholeDeltas events(run_);
        const EventSink on_event = [&](const Event& event) {
            if (const auto* retry = event.get_if<Retry>()) {
                take_retry(*retry, attempts);
                if (!run_.cancel.cancelled()) events.tell(event);
            } else if (purpose == Purpose::reply || event.get_if<Warning>()) {
                events.tell(event);  // the text of a summary is not passed on
            }
        };
        Provider& provider = *run_.provider;
        Result<Message> reply = purpose == Purpose::summary
                                    ? provider.summarize(request, on_event, run_.cancel)
                                    : provider.stream(request, on_event, run_.cancel);
        run_.count(usage_of(reply));
        if (reply) {
            events.finish();
            return reply;
        }

        fail_if_cancelled(run_.cancel);
        if (attempts.have_failed) end_provider_retries();
        // After attempts of its own, the usage in a provider's error may be that of its probe.
        const bool was_billed = attempts.have_failed ? attempts.were_billed : is_billed(reply.error());
        if (was_billed && purpose == Purpose::reply) count_paid_failure();
        return reply;
    }

    void take_retry(const Retry& retry, OwnAttempts& attempts) {
        attempts.have_failed = true;
        if (is_billed(retry.error)) attempts.were_billed = true;
        run_.count(retry.error.usage);
        run_.check_budget_before_retry();
    }

    Response with_overflow_if_any(Message reply, const Request& request) const {
        reply.role = Role::assistant;
        std::optional<Error> overflow =
            overflow_in(reply, reply_limit(request.max_tokens), reply_limit(run_.concessions.max_tokens));
        return {std::move(reply), std::move(overflow)};
    }

    Run& run_;
    int further_requests_ = 0;
    int paid_failures_ = 0;
    bool are_retries_over_ = false;
};

}  // namespace mini_agent::detail
