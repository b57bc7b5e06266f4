// What a server's complaint means: its kind, whether to try again, and when.
#pragma once

#include "anthropic/anthropic.hpp"
#include "core/failure.hpp"

namespace mini_agent::detail {

struct ApiFailure : Failure {
    using Failure::Failure;
    bool names_max_tokens = false;
    std::vector<std::string> paths;  // such as "messages.0.content.1", for the blocks that the server names
};

// `status` is 200 for an error inside a stream, or in the place of a reply.
ApiFailure api_failure(int status, std::string_view body, bool in_stream = false);

// Applies what the response's headers say about retries. Their names are in lower case.
void follow_advice(ApiFailure& failure, const Headers& headers);

// Makes a server's words fit to show: one short line, without the credentials that it may have echoed.
void tidy_error(Error& error, const Headers& sent);

}  // namespace mini_agent::detail
