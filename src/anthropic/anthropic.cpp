#include "anthropic/anthropic.hpp"

#include <atomic>
#include <mutex>

#include "anthropic/attempt.hpp"
#include "anthropic/request.hpp"
#include "anthropic/settings.hpp"
#include "provider/retry.hpp"

namespace mini_agent {
namespace detail {

class AnthropicProvider final : public Provider {
public:
    explicit AnthropicProvider(AnthropicOptions options)
        : options_(std::move(options)),
          endpoint_(guarded([this] { return make_endpoint(options_); })),
          transport_(http_transport(http_options(options_))) {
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

private:
    struct Call {
        bool streaming;
        bool summary;
        EventSink on_event;
        CancelToken cancel;
    };

    Result<Message> send(const Request& request, const Call& call) {
        if (!endpoint_) return endpoint_.error();
        BodyWriter writer = take_writer();
        Result<Message> reply = guarded([&] {
            const Json fields = request_fields(request, options_, call.streaming, call.summary);
            const bool mark = options_.prompt_caching && !call.summary;
            const std::vector<Part> parts =
                repair_history(request.messages, endpoint_->is_anthropic ? "" : request.model);
            return post(writer.write(parts, fields, mark), call);
        });
        if (reply && reply->model.empty()) reply->model = request.model;
        if (reply && reply->model != request.model) reply->requested_model = request.model;
        const std::lock_guard<std::mutex> lock(mutex_);
        idle_writers_.push_back(std::move(writer));
        return reply;
    }

    BodyWriter take_writer() {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (idle_writers_.empty()) return {};
        BodyWriter writer = std::move(idle_writers_.back());
        idle_writers_.pop_back();
        return writer;
    }

    Message post(HttpRequest& request, const Call& call) {
        std::optional<Attempt> attempt;
        const auto send_once = [&] {
            request.url = endpoint_->url;
            request.headers = request_headers(options_, *endpoint_);
            Message reply = attempt.emplace(call.on_event, silence_limit(options_, call.streaming))
                                .run(transport_, request, call.cancel);
            reached_server_ = true;
            return reply;
        };
        const auto max_retries = [&](const Failure& /*failure*/) {
            if (attempt->reached_server()) reached_server_ = true;
            // The model was probably still writing. It would be as slow again, and each attempt is paid for.
            if (attempt->timed_out() && (!call.streaming || attempt->was_writing_a_call())) {
                return std::min(options_.max_retries, 1);
            }
            return reached_server_ ? options_.max_retries : std::min(options_.max_retries, 2);
        };
        return with_retries(send_once, {max_retries, options_.retry_delay}, call.on_event, call.cancel);
    }

    AnthropicOptions options_;
    const Result<Endpoint> endpoint_;
    const Transport transport_;
    std::atomic<bool> reached_server_{false};
    std::mutex mutex_;
    std::vector<BodyWriter> idle_writers_;
};

}  // namespace detail

std::shared_ptr<Provider> anthropic_provider(AnthropicOptions options) {
    if (options.use_environment) detail::fill_from_environment(options);
    return std::make_shared<detail::AnthropicProvider>(std::move(options));
}

}  // namespace mini_agent
