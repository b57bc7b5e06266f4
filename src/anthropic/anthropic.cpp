// Attempts and retries.
#include "anthropic/anthropic.hpp"

#include <atomic>
#include <cmath>
#include <mutex>

#include "core/text.hpp"
#include "os/file.hpp"
#include "os/random.hpp"
#include "anthropic/errors.hpp"
#include "anthropic/request.hpp"
#include "net/http.hpp"
#include "anthropic/reply.hpp"

namespace mini_agent {
namespace detail {

// Makes a server's words fit to show: one short line, without the credentials that it may have echoed.
static void tidy_error(Error& error, const Headers& sent) {
    for (std::string* text : {&error.message, &error.type, &error.request_id}) {
        for (const auto& [name, value] : sent) {
            const std::string_view secret = split(value, " ").back();
            const bool is_secret = contains(name, "key") || contains(name, "auth") || contains(name, "token");
            // A placeholder such as "x" or "none" is no secret, and blanking it would garble the text.
            if (is_secret && secret.size() >= 8) *text = replace_all(*text, secret, "[redacted]");
        }
        *text = one_line(mend_utf8(shorten(*text, 1000)));
    }
}

class AnthropicProvider final : public Provider {
public:
    explicit AnthropicProvider(AnthropicOptions options)
        : options_(std::move(options)), route_(guarded([this] { return make_route(options_); })) {}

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

    // What one request at a time uses, and leaves for the next.
    struct Lane {
        HttpClient http;
        BodyWriter writer;
    };

    Result<Message> send(const Request& request, const Call& call) {
        if (!route_) return route_.error();
        Lane lane = take_lane();
        Result<Message> reply = guarded([&] {
            const Json fields = request_fields(request, options_, call.streaming, call.summary);
            const bool mark = options_.prompt_caching && !call.summary;
            return send_with_retries(lane.http, lane.writer.write(request.messages, fields, mark), call);
        });
        if (reply && reply->model.empty()) reply->model = request.model;
        const std::lock_guard<std::mutex> lock(mutex_);
        idle_lanes_.push_back(std::move(lane));
        return reply;
    }

    Lane take_lane() {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (idle_lanes_.empty()) return {};
        Lane lane = std::move(idle_lanes_.back());
        idle_lanes_.pop_back();
        return lane;
    }

    Message send_with_retries(HttpClient& http, std::string& body, const Call& call) {
        for (int retries = 0;; ++retries) {
            fail_if_cancelled(call.cancel);
            const Headers headers = request_headers(options_, *route_);
            HttpResponse response;
            try {
                return attempt(http, headers, body, response, call);
            } catch (Failure& failure) {
                fail_if_cancelled(call.cancel);
                Error& error = failure.error;
                if (error.request_id.empty()) error.request_id = header_value(response.headers, "request-id");
                tidy_error(error, headers);
                const int limit = reached_ ? options_.max_retries : std::min(options_.max_retries, 2);
                if (!failure.transient || retries >= limit) throw;
                const double delay =
                    failure.retry_after ? std::min(*failure.retry_after, 120.0) : back_off(retries);
                if (call.on_event) call.on_event(Retry{retries + 1, delay, error});
                call.cancel.wait_for(std::chrono::milliseconds(std::lround(delay * 1000)));
            }
        }
    }

    double back_off(int retries) const {
        const double first = std::chrono::duration<double>(options_.retry_delay).count();
        const double jitter = 0.75 + std::stoi(random_id().substr(0, 2), nullptr, 16) / 1020.0;
        return std::clamp(std::ldexp(first, retries), 0.0, 32.0) * jitter;
    }

    Message attempt(HttpClient& http, const Headers& headers, std::string& body, HttpResponse& response,
                    const Call& call) {
        http.connect(*route_, options_.connect_timeout, call.cancel);
        reached_ = true;
        ReplyReader reader(call.on_event);
        Patience patience{call.cancel, options_.timeout, never, [&] { reader.flush_text(); }};
        std::string complaint;
        try {
            http.post(*route_, headers, body, patience, response, [&](std::string_view bytes) {
                if (response.status / 100 != 2) {
                    complaint += bytes;
                    if (complaint.size() > chunk_size) fail(ErrorKind::bad_reply, "The error is too long");
                    return;
                }
                reader.feed(bytes);
                if (!reader.has_stop_reason() && !reader.ended()) return;
                // The end of the body is worth a short wait, as it saves the next request a handshake.
                const std::chrono::milliseconds wait(reader.ended() ? 50 : 2000);
                patience.deadline = std::min(patience.deadline, deadline_after(wait));
            });
        } catch (const Failure& failure) {
            // An error status or a finished reply stands, whatever then happens to the connection.
            const bool refused = response.status != 0 && response.status / 100 != 2;
            const bool finished = reader.has_stop_reason() || reader.ended();
            if (!refused && !(finished && failure.transient && failure.error.kind != ErrorKind::api)) throw;
        }
        if (response.status / 100 != 2) throw api_failure(response.status, response.headers, complaint);
        return reader.finish();
    }

    const AnthropicOptions options_;
    const Result<Route> route_;
    std::atomic<bool> reached_{false};
    std::mutex mutex_;
    std::vector<Lane> idle_lanes_;
};

}  // namespace detail

std::shared_ptr<Provider> anthropic_provider(AnthropicOptions options) {
    if (options.use_environment) detail::fill_from_environment(options);
    return std::make_shared<detail::AnthropicProvider>(std::move(options));
}

}  // namespace mini_agent
