// The JSON that the C library takes: any text is read, or refused as an invalid argument.
#pragma once

#include "require.hpp"

#include "../../bindings/c/agent_options.hpp"
#include "../../bindings/c/json_text.hpp"

// Any other exception ends the fuzzer.
inline void require_read_or_refused(const std::function<void()>& read) {
    try {
        read();
    } catch (const binding::Failure& failure) {
        require(failure.error.kind == ma::ErrorKind::invalid_argument);
        require(ma::Json::accept(binding::to_text(binding::json_of(failure.error))));
    }
}

inline void fuzz_options(std::string_view input) {
    const std::string text(input.substr(0, input.find('\0')));
    const char* json = text.c_str();
    require_read_or_refused([&] { binding::agent_options(binding::read_settings(json)); });
    require_read_or_refused([&] { binding::read_answer(json); });
    require_read_or_refused(
        [&] { ma::detail::unchecked_keyword(binding::tool_from(json, {}).schema().input_schema); });

    std::string quoted;
    binding::append_quoted(quoted, text);
    require_read_or_refused([&] { require(binding::text_at(quoted.c_str(), "") == text); });
}
