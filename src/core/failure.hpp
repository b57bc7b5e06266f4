// Inside the library an Error travels as an exception; guarded() turns it into a value at the API's edge.
#pragma once

#include <cerrno>
#include <climits>
#include <exception>
#include <system_error>
#include <type_traits>

#include "core/assert.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

struct Failure : std::exception {
    explicit Failure(Error cause, bool may_pass = false, bool missing = false)
        : error(std::move(cause)), transient(may_pass), is_missing(missing) {}
    const char* what() const noexcept override { return error.message.c_str(); }

    Error error;
    bool transient;                     // the same request may work later
    bool is_missing;                    // there is no such file
    int max_retries = INT_MAX;          // what it is worth, if that is less than usual
    bool may_lie_in_history = false;    // a request with less in it may work
    std::optional<double> retry_after;  // the seconds that the server asks us to wait
};

[[noreturn]] inline void fail_with_hint(ErrorKind kind, std::string message, std::string hint) {
    throw Failure({kind, std::move(message), 0, "", "", std::move(hint)});
}
[[noreturn]] inline void fail_joined(ErrorKind kind, std::initializer_list<Piece> pieces) {
    fail_with_hint(kind, join(pieces), "");
}
template <class... Parts>
[[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
    fail_joined(kind, {parts...});
}
// For a bad argument or setting.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
    fail_joined(ErrorKind::invalid_argument, {parts...});
}
[[noreturn]] inline void fail_transient(ErrorKind kind, std::string message) {
    throw Failure({kind, std::move(message)}, true);
}

inline std::string errno_text(int number) { return std::generic_category().message(number); }
// Fails with "{action}: {what errno says}".
[[noreturn]] inline void fail_errno(const std::string& action, int number = errno) {
    throw Failure({ErrorKind::file, concat(action, ": ", errno_text(number))}, false, number == ENOENT);
}

// Describes the exception that is being handled.
inline Error current_error() {
    try {
        throw;
    } catch (const Failure& failure) {
        return failure.error;
    } catch (const std::bad_alloc&) {
        return {ErrorKind::other, "Out of memory"};
    } catch (const std::exception& exception) {
        return {ErrorKind::other, exception.what()};
    } catch (...) {
        return {ErrorKind::other, "an exception of unknown type"};
    }
}

// The reverse of guarded().
template <class T>
T value_or_fail(Result<T> result) {  // NOLINT(performance-unnecessary-value-param): moved, unless void
    if (!result) throw Failure(result.error());
    if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <class F>
auto guarded(F&& work) -> Result<decltype(work())> {
    try {
        if constexpr (std::is_void_v<decltype(work())>) {
            work();
            return {};
        } else {
            return work();
        }
    } catch (...) {
        return current_error();
    }
}

}  // namespace mini_agent::detail
