#include <system_error>

#include "core/failure.hpp"

namespace mini_agent {

std::string to_string(const Error& error) {
    std::string facts;
    const auto add = [&](const std::string& fact) { facts += (facts.empty() ? "" : ", ") + fact; };
    if (error.status != 0) add("HTTP " + std::to_string(error.status));
    if (!error.type.empty()) add(error.type);
    if (!error.request_id.empty()) add("request " + error.request_id);
    return error.message + (facts.empty() ? "" : " (" + facts + ")") +
           (error.hint.empty() ? "" : "; " + error.hint);
}

namespace detail {

void fail(ErrorKind kind, std::string message) { throw Failure(Error{kind, std::move(message)}); }

void fail_transient(ErrorKind kind, std::string message) {
    throw Failure(Error{kind, std::move(message)}, true);
}

std::string errno_text(int number) { return std::generic_category().message(number); }

void fail_errno(const std::string& action, int number) {
    Failure failure({ErrorKind::file, action + ": " + errno_text(number)});
    failure.is_missing = number == ENOENT;
    throw failure;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

Error current_error() {
    try {
        throw;
    } catch (const Failure& failure) {
        return failure.error;
    } catch (const std::exception& exception) {
        return {ErrorKind::other, exception.what()};
    } catch (...) {
        return {ErrorKind::other, "an exception of unknown type"};
    }
}

}  // namespace detail
}  // namespace mini_agent
