// One request through a Transport, and what its response means.
#pragma once

#include "anthropic/reply.hpp"
#include "net/transport.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

class Attempt {
public:
    // `timeout` is the longest that the server may be silent.
    Attempt(EventSink on_event, std::chrono::milliseconds timeout);

    // Sends the request and returns the reply. A failure says whether it is transient.
    Message run(const Transport& transport, const HttpRequest& request, const CancelToken& cancel);

    bool reached_server() const { return reached_server_; }
    bool timed_out() const { return timed_out_; }
    bool was_writing_a_call() const { return reader_.ends_in_a_call(); }

private:
    Message exchange(const Transport& transport, const HttpRequest& request, const CancelToken& cancel);
    void take_body(std::string_view bytes);
    void warn_if_idle(bool has_grown);
    std::chrono::milliseconds time_left() const;
    bool is_refused() const { return status_ != 0 && status_ / 100 != 2; }
    bool is_finished() const { return reader_.has_stop_reason() || reader_.ended(); }

    EventSink on_event_;
    ReplyReader reader_;
    std::chrono::milliseconds timeout_;
    Clock::time_point deadline_ = never;  // for the rest of the body, once the reply is finished
    bool reached_server_ = false;
    bool timed_out_ = false;
    Clock::time_point last_heard_ = never;
    Clock::time_point last_content_ = Clock::now();  // never, once the host has been warned
    int status_ = 0;
    Headers headers_;
    std::string complaint_;  // the body of a refusal
};

}  // namespace mini_agent::detail
