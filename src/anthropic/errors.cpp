#include "anthropic/errors.hpp"

#include <sstream>

#include "core/json.hpp"
#include "core/text.hpp"
#include "os/clock.hpp"

namespace mini_agent::detail {

std::string header_value(const Headers& headers, const std::string& name) {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

// Whether all of `text` reads as `target`, whatever the host's locale.
template <class T>
static bool scan(const std::string& text, T&& target) {
    std::istringstream in(text);
    in.imbue(std::locale::classic());
    return in >> target && (in >> std::ws).eof();
}

static std::optional<double> requested_delay(const Headers& headers) {
    double number = 0;
    if (scan(header_value(headers, "retry-after-ms"), number) && number >= 0) return number / 1000;
    const std::string value = header_value(headers, "retry-after");
    if (scan(value, number) && number >= 0) return number;
    // The three forms of an HTTP date, after the name of the day.
    const std::string date = one_line(value.substr(std::min(value.find(' '), value.size())));
    for (const char* form : {"%d %b %Y %H:%M:%S GMT", "%d-%b-%y %H:%M:%S GMT", "%b %d %H:%M:%S %Y"}) {
        const double seconds = parse_utc_time(date, form).value_or(0) - seconds_since_epoch();
        if (seconds > 0) return seconds;
    }
    return std::nullopt;
}

static bool mentions(const std::string& text, std::initializer_list<std::string_view> phrases) {
    return std::any_of(phrases.begin(), phrases.end(), [&](std::string_view p) { return contains(text, p); });
}

// The status that an error of this type or code would have had, had it come before the reply began.
static int status_meant(std::string_view type, const Json& code) {
    if (code.is_number_unsigned() && code >= 400 && code < 600) return code.get<int>();
    if (is_one_of(type, {"invalid_request_error", "exceed_context_size_error"})) return 400;
    if (type == "authentication_error") return 401;
    if (type == "billing_error") return 402;
    if (type == "permission_error") return 403;
    if (type == "not_found_error") return 404;
    if (type == "request_too_large") return 413;
    return 500;
}

static ErrorKind kind_of(int status, const std::string& message) {
    if (status == 401) return ErrorKind::auth;
    if (status == 413) return ErrorKind::context_overflow;
    if (status != 400) return ErrorKind::api;
    const std::string text = to_lower(message);
    if (mentions(text, {"rate limit", "too many requests"})) return ErrorKind::api;
    if (mentions(text, {"prompt is too long", "exceeds the available context size", "maximum context length",
                        "context window exceeded", "prompt too long", "prompt exceeds max length",
                        "context window exceeds limit", "exceeded model token limit"})) {
        return ErrorKind::context_overflow;
    }
    if (contains(text, "thinking") && mentions(text, {"signature", "cannot be modified", "invalid `data`"})) {
        return ErrorKind::stale_thinking;
    }
    return contains(text, "image") ? ErrorKind::bad_image : ErrorKind::api;
}

static std::string hint_for(int status, const std::string& message) {
    if (status >= 300 && status < 400)
        return "redirects are not followed, so give the final address as the base URL";
    if (status == 401) return "check ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN";
    if (status == 404 && contains(message, "model")) return "the model may be misspelled or retired";
    if (status == 404) return "check the base URL";
    if (status == 407) return "give the proxy's user and password in its URL";
    return "";
}

Failure api_failure(int status, const Headers& headers, std::string_view body) {
    const Json json = parse_json_or_null(body);
    const Json& inner = member(json, "error").is_object() ? member(json, "error") : json;

    Error error;
    error.status = status;
    error.type = string_at(inner, "type") == "error" ? "" : string_at(inner, "type");
    error.request_id = string_at(json, "request_id");
    // Servers word it as error.message, message or error; a gateway may send a page, or nothing.
    for (const std::string_view text : {string_at(inner, "message"), string_at(json, "error"), body,
                                        std::string_view("The server gave no reason")}) {
        if (is_blank(error.message)) error.message = text;
    }
    const std::string_view upstream = string_at(member(inner, "metadata"), "raw");
    if (!upstream.empty()) error.message.append(": ").append(upstream);

    const int meant = status == 200 ? status_meant(error.type, member(inner, "code")) : status;
    error.kind = kind_of(meant, error.message);
    error.hint = hint_for(meant, error.message);

    Failure failure(std::move(error), meant == 408 || meant == 409 || meant == 429 || meant >= 500);
    if (string_at(member(inner, "details"), "error_code") == "enforced_spend_limit_reached") {
        failure.transient = false;
    }
    const std::string advice = header_value(headers, "x-should-retry");
    if (is_one_of(advice, {"true", "false"})) failure.transient = advice == "true";
    failure.retry_after = requested_delay(headers);
    return failure;
}

}  // namespace mini_agent::detail
