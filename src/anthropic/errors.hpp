// What a server's complaint means: its kind, whether to try again, and when.
#pragma once

#include "anthropic/anthropic.hpp"
#include "core/failure.hpp"

namespace mini_agent::detail {

// `status` is 200 for an error inside a reply. The names in `headers` are in lower case.
Failure api_failure(int status, const Headers& headers, std::string_view body);

// Makes a server's words fit to show: one short line, without the credentials that it may have echoed.
void tidy_error(Error& error, const Headers& sent);

}  // namespace mini_agent::detail
