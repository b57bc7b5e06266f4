// One request through a Transport, and what its response means.
#pragma once

#include "anthropic/errors.hpp"
#include "anthropic/reply.hpp"
#include "core/text.hpp"
#include "net/headers.hpp"
#include "net/transport.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

class Attempt {
public:
    // `timeout` is the longest that the server may be silent.
    Attempt(EventSink on_event, Millis timeout)
        : on_event_(std::move(on_event)), reader_(on_event_), timeout_(timeout) {}

    // Sends the request and returns the reply. A failure says whether it is transient.
    Message run(const Transport& transport, const HttpRequest& request, const CancelToken& cancel) {
        try {
            try {
                return exchange(transport, request, cancel);
            } catch (ApiFailure& failure) {
                follow_advice(failure, headers_);
                throw;
            }
        } catch (Failure& failure) {
            Error& error = failure.error;
            if (error.request_id.empty()) error.request_id = header_value(headers_, "request-id");
            error.usage = reader_.usage();
            tidy_error(error, request.headers);
            throw;
        }
    }

    bool reached_server() const { return reached_server_; }
    bool timed_out() const { return timed_out_; }
    bool was_writing_a_call() const { return reader_.ends_in_a_call(); }

private:
    Message exchange(const Transport& transport, const HttpRequest& request, const CancelToken& cancel) {
        std::exception_ptr thrown;  // it must not pass through the transport
        HttpReceiver receiver;
        receiver.on_connect = [&] {
            reached_server_ = true;
            last_heard_ = Clock::now();
        };
        receiver.on_head = [&](int status, const Headers& headers) {
            reached_server_ = true;
            status_ = status;
            for (const auto& [name, value] : headers) headers_[to_lower(name)] = value;
        };
        receiver.on_body = [&](std::string_view bytes) {
            last_heard_ = Clock::now();
            try {
                if (!thrown) take_body(bytes);
            } catch (...) {
                thrown = std::current_exception();
            }
            return !thrown && Clock::now() < deadline_;
        };
        receiver.timeout = [&] { return time_left(); };
        const Result<> sent = transport(request, receiver, cancel);
        timed_out_ = !sent && timeout_.count() > 0 &&
                     std::chrono::ceil<Millis>(Clock::now() - last_heard_) >= timeout_;

        // An error status or a finished reply stands, whatever then happens to the connection.
        if (has_error_status()) throw api_failure(status_, complaint_);
        try {
            if (thrown) std::rethrow_exception(thrown);
            if (!sent && Clock::now() < deadline_) {
                const Error& error = sent.error();
                throw Failure(error, error.kind == ErrorKind::network &&
                                         (error.status == 0 || is_transient_status(error.status)));
            }
        } catch (const Failure& failure) {
            if (!is_finished() || !failure.transient || failure.error.kind == ErrorKind::api) throw;
        }
        Message reply = reader_.finish();
        reply.request_id = mend_utf8(header_value(headers_, "request-id"));
        return reply;
    }

    void take_body(std::string_view bytes) {
        constexpr std::size_t max_complaint = std::size_t{64} << 10;
        if (has_error_status()) {
            complaint_ += bytes;
            if (complaint_.size() > max_complaint) deadline_ = Clock::now();
            return;
        }
        const std::size_t size_before = reader_.size();
        reader_.feed(bytes);
        reader_.flush();
        if (!is_finished()) return warn_if_idle(reader_.size() > size_before);
        // The end of the body is worth a short wait, as it saves the next request a handshake.
        const Millis wait(reader_.ended() ? 50 : 2000);
        deadline_ = std::min(deadline_, deadline_after(wait));
    }

    // Pings keep the timeout away for ever. The model may be thinking, so the request goes on.
    void warn_if_idle(bool has_grown) {
        if (!on_event_ || last_content_ == never) return;
        if (has_grown) last_content_ = last_heard_;
        const auto idle = std::chrono::floor<Millis>(last_heard_ - last_content_);
        if (idle < (timeout_.count() > 0 ? timeout_ : std::chrono::seconds(300))) return;
        last_content_ = never;
        const auto seconds = std::chrono::round<std::chrono::seconds>(idle).count();
        on_event_(
            Warning{concat("The server has sent nothing but pings for ", seconds, " s; still waiting")});
    }

    Millis time_left() const {
        if (deadline_ == never) return timeout_;
        const auto left = std::chrono::ceil<Millis>(deadline_ - Clock::now());
        return std::max(timeout_.count() > 0 ? std::min(left, timeout_) : left, Millis(1));
    }

    bool has_error_status() const { return status_ != 0 && status_ / 100 != 2; }
    bool is_finished() const { return reader_.has_stop_reason() || reader_.ended(); }

    EventSink on_event_;
    ReplyReader reader_;
    Millis timeout_;
    Clock::time_point deadline_ = never;  // for the rest of the body, once the reply is finished
    bool reached_server_ = false;
    bool timed_out_ = false;
    Clock::time_point last_heard_ = never;
    Clock::time_point last_content_ = Clock::now();  // never, once the host has been warned
    int status_ = 0;
    Headers headers_;
    std::string complaint_;  // the body that has come with an error status
};

}  // namespace mini_agent::detail
