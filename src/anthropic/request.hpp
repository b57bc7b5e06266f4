// The body of a request.
#pragma once

#include <optional>

#include "anthropic/anthropic.hpp"
#include "anthropic/repair.hpp"

namespace mini_agent::detail {

// All fields but "messages".
Json request_fields(const Request& request, const AnthropicOptions& options, bool streaming, bool summary);

// Writes bodies. The bytes depend on the arguments alone, but the start that a history shares with the one
// before is kept and not written again.
class BodyWriter {
public:
    // The request is valid until the next call. The caller sets its other fields, and leaves the body alone.
    HttpRequest& write(const std::vector<Part>& parts, const Json& fields, bool mark_for_cache);

private:
    struct Written {
        Role role;
        std::optional<Block> block;  // held, so that its address cannot be used again
        std::string id;
        std::size_t end;  // in the body
    };

    static bool same(const Written& written, const Part& part);

    HttpRequest request_;
    std::vector<Written> written_;  // the parts before the cache mark
};

}  // namespace mini_agent::detail
