#include "anthropic/anthropic.hpp"

#include <atomic>

#include "anthropic/attempt.hpp"
#include "anthropic/diagnose.hpp"
#include "anthropic/request.hpp"
#include "anthropic/settings.hpp"
#include "core/json.hpp"
#include "core/shared.hpp"
#include "net/idle_pool.hpp"
#include "provider/retry.hpp"

namespace mini_agent {
namespace detail {

class AnthropicProvider final : public Provider {
public:
    explicit AnthropicProvider(AnthropicOptions options)
        : options_(std::move(options)),
          must_warn_(options_.use_environment && fill_from_environment(options_)),
          endpoint_(guarded([this] { return make_endpoint(options_); })),
          transport_(options_.transport ? options_.transport : http_transport(http_options(options_))),
          writers_(options_.max_idle_connections, options_.idle_timeout) {
        const bool is_anthropic = endpoint_ && endpoint_->is_anthropic;
        if (!options_.eager_input_streaming) options_.eager_input_streaming = is_anthropic;
        // Thinking can use up 32,000 tokens and leave no answer, but other servers may not take more.
        if (options_.max_tokens == 0) options_.max_tokens = is_anthropic ? 128000 : 32000;
    }

    Result<Message> complete(const Request& request, const CancelToken& cancel) override {
        return send(request, {false, false, nullptr, cancel});
    }

    Result<Message> stream(const Request& request, const EventSink& on_event,
                           const CancelToken& cancel) override {
        return send(request, {options_.streaming, false, on_event, cancel});
    }

    Result<Message> summarize(const Request& request, const EventSink& on_event,
                              const CancelToken& cancel) override {
        return send(request, {options_.streaming, true, on_event, cancel});
    }

    int requested_max_tokens() const override {
        const Json& own = member(options_.extra_body, "max_tokens");
        return own.is_number() ? own.get<int>() : options_.max_tokens;
    }

    bool summarizes_in_place() const override {
        for (const auto& field : options_.extra_body.items()) {
            if (shapes_the_answer(field.key()) && !field.value().is_null()) return false;
        }
        return !member(options_.extra_body, "output_config").contains("format");
    }

private:
    struct Call {
        bool streaming;
        bool summary;
        EventSink on_event;
        CancelToken cancel;
    };

    Result<Message> send(const Request& request, const Call& call) {
        if (!endpoint_) return endpoint_.error();
        if (call.on_event && must_warn_.exchange(false))
            call.on_event(
                Warning{"ANTHROPIC_API_KEY and ANTHROPIC_AUTH_TOKEN are both set, so only the key is sent"});
        std::unique_ptr<BodyWriter> writer = writers_.take("");
        if (!writer) writer = std::make_unique<BodyWriter>();
        Result<Message> reply = guarded([&] { return converse(request, call, *writer); });
        if (reply && reply->model.empty()) reply->model = request.model;
        if (reply && reply->model != request.model) reply->requested_model = request.model;
        writers_.keep("", std::move(writer));
        return reply;
    }

    Message converse(const Request& request, const Call& call, BodyWriter& writer) {
        int paid_failures = 0;
        const auto send_once = [&] { return post(request, call, writer, paid_failures); };
        const int max_retries = request.is_trial ? 0 : options_.max_retries;
        try {
            return with_retries(send_once, {max_retries, options_.retry_delay}, call.on_event, call.cancel);
        } catch (const Failure& failure) {
            const auto probe = [&](const Request& trial) {
                BodyWriter own;
                return post(trial, {call.streaming, call.summary, nullptr, call.cancel}, own, paid_failures);
            };
            return diagnose(failure, request, call.summary, {send_once, probe, call.on_event, paid_failures});
        }
    }

    Message post(const Request& request, const Call& call, BodyWriter& writer, int& paid_failures) {
        fail_if_cancelled(call.cancel);
        const std::vector<Part> parts =
            repair_history(request.messages, endpoint_->is_anthropic ? "" : request.model);
        const Json fields = request_fields(request, options_, call.streaming, call.summary);
        HttpRequest& http = writer.write(parts, fields, cache_mark(options_, call.summary),
                                         call.summary ? "" : tools_field(request, options_, call.streaming));
        http.url = endpoint_->url;
        http.headers = request_headers(options_, *endpoint_);
        Attempt attempt(call.on_event, silence_limit(options_, call.streaming));
        try {
            Message reply = attempt.run(transport_, http, call.cancel);
            reached_server_ = true;
            return reply;
        } catch (ApiFailure& failure) {
            relate_to_request(failure, request, parts, member(fields, "max_tokens"));
            reached_server_ = true;
            paid_failures += is_billed(failure.error) ? 1 : 0;
            throw;
        } catch (Failure& failure) {
            if (attempt.reached_server()) reached_server_ = true;
            paid_failures += is_billed(failure.error) ? 1 : 0;
            // The model was probably still writing. It would be as slow again, and each attempt is paid for.
            const bool too_slow = attempt.timed_out() && (!call.streaming || attempt.was_writing_a_call());
            if (!reached_server_) failure.max_retries = 2;
            if (too_slow) failure.max_retries = 1;
            failure.may_lie_in_history =
                failure.transient && failure.error.kind == ErrorKind::network && reached_server_ && !too_slow;
            throw;
        }
    }

    AnthropicOptions options_;
    std::atomic<bool> must_warn_;
    const Result<Endpoint> endpoint_;
    const Transport transport_;
    std::atomic<bool> reached_server_{false};
    IdlePool<BodyWriter> writers_;  // each holds its last body
};

}  // namespace detail

std::shared_ptr<Provider> anthropic_provider(AnthropicOptions options) {
    return detail::new_shared<detail::AnthropicProvider>(std::move(options));
}

}  // namespace mini_agent
