#include "anthropic/anthropic.hpp"

#include <atomic>

#include "anthropic/attempt.hpp"
#include "anthropic/diagnose.hpp"
#include "anthropic/request.hpp"
#include "anthropic/settings.hpp"
#include "core/json.hpp"
#include "net/idle_pool.hpp"
#include "provider/retry.hpp"

namespace mini_agent {
namespace detail {

class AnthropicProvider final : public Provider {
public:
    explicit AnthropicProvider(AnthropicOptions options)
        : options_(std::move(options)),
          endpoint_(guarded([this] { return make_endpoint(options_); })),
          transport_(options_.transport ? options_.transport : http_transport(http_options(options_))),
          writers_(options_.max_idle_connections, options_.idle_timeout) {
        if (endpoint_ && !options_.eager_input_streaming)
            options_.eager_input_streaming = endpoint_->is_anthropic;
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

private:
    struct Call {
        bool streaming;
        bool summary;
        EventSink on_event;
        CancelToken cancel;
    };

    Result<Message> send(const Request& request, const Call& call) {
        if (!endpoint_) return endpoint_.error();
        std::unique_ptr<BodyWriter> writer = writers_.take("");
        if (!writer) writer = std::make_unique<BodyWriter>();
        Result<Message> reply = guarded([&] { return converse(request, call, *writer); });
        if (reply && reply->model.empty()) reply->model = request.model;
        if (reply && reply->model != request.model) reply->requested_model = request.model;
        writers_.keep("", std::move(writer));
        return reply;
    }

    Message converse(const Request& request, const Call& call, BodyWriter& writer) {
        const std::vector<Part> parts = parts_for(request);
        HttpRequest& http = write(request, parts, call, writer);
        std::optional<Attempt> attempt;
        const auto send_once = [&] { return post(http, call, attempt); };
        const auto max_retries = [&](const Failure& failure) {
            return is_known_refusal(failure, request) ? 0 : retries_after(failure, *attempt, call);
        };
        try {
            return with_retries(send_once, {max_retries, options_.retry_delay}, call.on_event, call.cancel);
        } catch (const ApiFailure& refusal) {
            const auto probe = [&](const Request& trial) {
                const Call quiet{call.streaming, call.summary, nullptr, call.cancel};
                BodyWriter own;
                return post(write(trial, parts_for(trial), quiet, own), quiet, attempt);
            };
            return diagnose(refusal, request, parts, probe, send_once, call.on_event);
        }
    }

    std::vector<Part> parts_for(const Request& request) const {
        return repair_history(request.messages, endpoint_->is_anthropic ? "" : request.model);
    }

    HttpRequest& write(const Request& request, const std::vector<Part>& parts, const Call& call,
                       BodyWriter& writer) const {
        const Json fields = request_fields(request, options_, call.streaming, call.summary);
        return writer.write(parts, fields, options_.prompt_caching && !call.summary);
    }

    Message post(HttpRequest& http, const Call& call, std::optional<Attempt>& attempt) {
        http.url = endpoint_->url;
        http.headers = request_headers(options_, *endpoint_);
        attempt.emplace(call.on_event, silence_limit(options_, call.streaming));
        Message reply = attempt->run(transport_, http, call.cancel);
        reached_server_ = true;
        return reply;
    }

    int retries_after(const Failure& failure, const Attempt& attempt, const Call& call) {
        if (attempt.reached_server()) reached_server_ = true;
        // The model was probably still writing. It would be as slow again, and each attempt is paid for.
        const bool too_slow = attempt.timed_out() && (!call.streaming || attempt.was_writing_a_call());
        return std::min(options_.max_retries, too_slow || failure.may_recur ? 1
                                              : reached_server_             ? options_.max_retries
                                                                            : 2);
    }

    AnthropicOptions options_;
    const Result<Endpoint> endpoint_;
    const Transport transport_;
    std::atomic<bool> reached_server_{false};
    IdlePool<BodyWriter> writers_;  // each holds its last body
};

}  // namespace detail

std::shared_ptr<Provider> anthropic_provider(AnthropicOptions options) {
    if (options.use_environment) detail::fill_from_environment(options);
    return std::make_shared<detail::AnthropicProvider>(std::move(options));
}

}  // namespace mini_agent
