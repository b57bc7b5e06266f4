// What a call gives back: a value or an error, and what it has cost. Failures are values.
// No function of the library throws, unless memory runs out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace mini_agent {

// Token counts. `input` leaves out what was read from the cache or written to it.
struct Usage {
    std::int64_t input = 0;
    std::int64_t output = 0;
    std::int64_t cache_read = 0;
    std::int64_t cache_write = 0;

    // The sum of input and output. Budget::tokens also counts the two cache fields.
    std::int64_t total() const { return input + output; }
    Usage& operator+=(const Usage& other);
};

// What went wrong, in a form that a program can act on. More kinds may be added at the end.
enum class ErrorKind {
    other,             // an exception from the host's callback or provider
    invalid_argument,  // a bad setting, URL, prompt, tool definition or entry id
    auth,              // no key, or one that the server refuses
    network,           // no connection, a broken one, or a timeout
    tls,               // a certificate that is not trusted, or a peer that does not speak TLS
    api,               // any other error that the server reports
    bad_reply,         // a reply that is malformed, too large, or stops for an unknown reason
    refusal,           // the model declined to answer
    context_overflow,  // the request does not fit the model's window
    stale_thinking,    // the server refuses a thinking signature
    bad_image,         // the server refuses an image or a document
    file,              // a file or a store cannot be read or written, or holds no session
    busy,              // the session is in use, or the agent is running
    aborted,           // the cancel token was cancelled
    limit,             // the run reached max_turns, max_tokens or its budget
    history_refused,   // from a provider: the server refuses this history, but would take a fresh one
    paused,            // a call waits; see Session::waiting()
    not_found,         // no such call waits, or a Workspace has no such file or folder
    conflict,          // someone else has changed a file that an undo or a redo would change
};

// A failure. Only `kind` and `message` are always set. For a refusal, `type` is its category. For a reply
// that stops for a bad reason, such as "schema_enforcement_failed", it is that reason.
struct Error {
    ErrorKind kind = ErrorKind::other;
    std::string message{};
    int status = 0;            // the HTTP status, if a server answered
    std::string type{};        // the API's name for the error, such as "overloaded_error"
    std::string request_id{};  // what the server's operator will ask for
    std::string hint{};        // what would work, where that is known
    Usage usage{};             // what the server had reported for a reply that then failed or was aborted
    // The blocks that the server objects to, if it names any. Each pair is an index into Request::messages
    // and an index into the content of that message. A Provider sets this to guide recovery.
    std::vector<std::pair<std::size_t, std::size_t>> blocks{};
    // The request's max_tokens, if the server objects to that. A Provider sets this to be asked for less.
    int refused_max_tokens = 0;
};

// Describes the error in one line for a person.
std::string to_string(const Error& error);

// A value, or the error that stands in its place. Test it before using `*` or `->`.
template <class T = void>
class [[nodiscard]] Result {
public:
    Result(T value) : value_(std::move(value)) {}
    Result(Error error) : error_(std::move(error)) {}

    explicit operator bool() const { return value_.has_value(); }
    T& operator*() & { return *value_; }
    const T& operator*() const& { return *value_; }
    T operator*() && { return std::move(*value_); }
    T* operator->() { return &*value_; }
    const T* operator->() const { return &*value_; }
    const Error& error() const { return error_; }

private:
    std::optional<T> value_;
    Error error_;
};

// Success, or an error.
template <>
class [[nodiscard]] Result<void> {
public:
    Result() = default;
    Result(Error error) : failed_(true), error_(std::move(error)) {}

    explicit operator bool() const { return !failed_; }
    const Error& error() const { return error_; }

private:
    bool failed_ = false;
    Error error_;
};

}  // namespace mini_agent
