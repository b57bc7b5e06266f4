// What a server's complaint means: its kind, whether to try again, and when.
#pragma once

#include <cmath>

#include "anthropic/anthropic.hpp"
#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "net/headers.hpp"
#include "provider/retry.hpp"

namespace mini_agent::detail {

struct ApiFailure : Failure {
    using Failure::Failure;
    bool names_max_tokens = false;
    Strings paths;  // such as "messages.0.content.1", for the blocks that the server names
};

static bool mentions(const std::string& text, std::initializer_list<std::string_view> phrases) {
    return any_of(phrases, [&](std::string_view p) { return contains(text, p); });
}

// The status that an error of this type would have had, had it come before the reply began; 0 if unknown.
static int status_of_type(std::string_view type) {
    if (is_one_of(type, {"invalid_request_error", "exceed_context_size_error"})) return 400;
    if (type == "authentication_error") return 401;
    if (type == "billing_error") return 402;
    if (type == "permission_error") return 403;
    if (type == "not_found_error") return 404;
    if (type == "conflict_error") return 409;
    if (type == "request_too_large") return 413;
    if (type == "rate_limit_error") return 429;
    return is_one_of(type, {"api_error", "timeout_error", "overloaded_error"}) ? 500 : 0;
}

static ErrorKind kind_of(int status, std::string_view code, const std::string& message) {
    if (is_one_of(code, {"image_dimensions_too_large", "media_processing_failed",
                         "document_text_limit_exceeded"})) {
        return ErrorKind::bad_image;
    }
    if (status == 401) return ErrorKind::auth;
    if (status == 413 || is_one_of(code, {"request_json_values_limit_exceeded", "context_length_exceeded",
                                          "exceed_context_size_error"})) {
        return ErrorKind::context_overflow;
    }
    const std::string text = to_lower(message);
    if (status != 400 && status != 422 && status != 500) return ErrorKind::api;
    if (mentions(text, {"rate limit", "too many requests"})) return ErrorKind::api;
    if (mentions(text,
                 {"prompt is too long", "exceeds the available context size", "maximum context length",
                  "context window exceeded", "prompt too long", "prompt exceeds max length",
                  "context window exceeds limit", "exceeded model token limit", "input is too long",
                  "context size has been exceeded", "than the context length",
                  "than the model's context length", "exceeds the context window", "exceed context limit"})) {
        return ErrorKind::context_overflow;
    }
    if (contains(text, "thinking") && mentions(text, {"signature", "cannot be modified", "invalid `data`"})) {
        return ErrorKind::stale_thinking;
    }
    return status == 400 && contains(text, "image") ? ErrorKind::bad_image : ErrorKind::api;
}

// Gateways call it as the API behind them does.
static bool names_max_tokens(const std::string& words) {
    const std::string text = replace_all(replace_all(to_lower(words), "_", ""), " ", "");
    return mentions(text, {"maxtokens", "maxcompletiontokens", "maxoutputtokens", "maxnewtokens"});
}

static std::string hint_for(int status, const std::string& message) {
    if (status >= 300 && status < 400)
        return "redirects are not followed, so give the final address as the base URL";
    if (status == 401) return "check ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN";
    if (status == 404 && contains(message, "model")) return "the model may be misspelled or retired";
    if (status == 404) return "check the base URL";
    if (status == 407) return proxy_password_hint;
    return "";
}

// Anything may, but for credentials and money. Firewalls answer with 403 too.
static bool may_lie_in_history(int status, const std::string& type) {
    return status >= 400 && status != 401 && status != 402 && status != 407 &&
           !is_one_of(type, {"authentication_error", "permission_error", "billing_error"});
}

// `status` is 200 for an error inside a stream, or in the place of a reply.
inline ApiFailure api_failure(int status, std::string_view body, bool in_stream = false) {
    const Json whole = parse_json_or_null(body);
    const Json& json = whole.is_array() && !whole.empty() ? whole.front() : whole;
    const Json& inner = member(json, "error").is_object() ? member(json, "error") : json;

    Error error;
    error.status = status;
    error.type = string_at(inner, "type") == "error" ? "" : string_at(inner, "type");
    error.request_id = string_at(json, "request_id");
    // Any shape but the usual ones is shown whole, as the reason may be in any of its fields.
    const std::string all = whole.is_null() ? std::string(body) : dump_json(whole);
    for (const std::string_view text :
         {string_at(inner, "message"), json.size() == 1 ? string_at(json, "error") : "",
          std::string_view(all), std::string_view("The server gave no reason")}) {
        if (is_blank(error.message)) error.message = text;
    }
    const std::string_view upstream = string_at(member(inner, "metadata"), "raw");
    if (!upstream.empty()) error.message.append(": ").append(upstream);

    const int known = status == 200 ? status_of_type(error.type) : status;
    const Json& number = member(inner, "code");
    const int coded = number.is_number_unsigned() && number >= 400 && number < 600 ? number.get<int>() : 0;
    const int stated = known != 0 ? known : coded;
    const int meant = stated != 0 ? stated : 500;
    const Json& details = member(inner, "details");
    std::string_view code = string_at(details, "error_code");
    if (code.empty()) code = number.is_string() ? string_at(inner, "code") : string_at(inner, "type");
    if (status == 200 && meant == 413) error.type = "request_too_large";
    error.kind = kind_of(meant, code, error.message);
    error.hint = hint_for(meant, error.message);

    // A gateway that sends its own errors with status 200 has its own idea of what their codes mean.
    const bool is_final = (known == 0 && !in_stream) || ends_with(code, "_spend_limit_reached");
    ApiFailure failure(std::move(error), !is_final && is_transient_status(meant));
    failure.may_lie_in_history = !is_final && may_lie_in_history(meant, failure.error.type);
    failure.names_max_tokens =
        names_max_tokens(concat(failure.error.message, " ", string_at(inner, "param")));
    // It may be a filter that blocks the reply half way, and each attempt is paid for.
    if (stated == 0) failure.max_retries = failure.error.kind == ErrorKind::api ? 1 : 0;
    for (const Json& path : member(details, "paths")) {
        if (path.is_string()) failure.paths.push_back(path.get<std::string>());
    }
    if (starts_with(failure.error.message, "messages.")) failure.paths.push_back(failure.error.message);
    return failure;
}

static std::string rough_duration(double seconds) {
    if (seconds >= 2 * 86400) return concat(std::llround(seconds / 86400), " days");
    if (seconds >= 2 * 3600) return concat(std::llround(seconds / 3600), " hours");
    return concat(std::llround(seconds / 60), " minutes");
}

// Applies what the response's headers say about retries. Their names are in lower case.
inline void follow_advice(ApiFailure& failure, const Headers& headers) {
    const std::string advice = header_value(headers, "x-should-retry");
    if (is_one_of(advice, {"true", "false"})) failure.transient = advice == "true";
    failure.retry_after = requested_delay(headers);
    const double seconds = std::min(failure.retry_after.value_or(0), 1e12);
    if (seconds <= 600) return;
    failure.error.hint =
        concat("the server asks to wait ", rough_duration(seconds), " (", std::llround(seconds), " s)");
    failure.transient = false;
    failure.may_lie_in_history = false;
    failure.names_max_tokens = false;
    if (is_rejection(failure.error)) failure.error.kind = ErrorKind::api;
}

static bool is_credential(const std::string& header_name) {
    constexpr const char* words[] = {"key", "auth", "token", "secret", "cookie"};
    return any_of(words, [&](const char* word) { return contains(header_name, word); });
}

// Makes a server's words fit to show: one short line, without the credentials that it may have echoed.
inline void tidy_error(Error& error, const Headers& sent) {
    for (std::string* text : {&error.message, &error.type, &error.request_id}) {
        for (const auto& [name, value] : sent) {
            const std::string_view secret = split(value, " ").back();
            // A placeholder such as "x" or "none" is no secret, and blanking it would garble the text.
            if (is_credential(name) && secret.size() >= 8) *text = replace_all(*text, secret, "[redacted]");
        }
        *text = one_line(mend_utf8(shorten(*text, 1000)));
    }
}

}  // namespace mini_agent::detail
