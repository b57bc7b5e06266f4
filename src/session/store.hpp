// Where the lines of a session are kept.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace mini_agent::detail {

// Keeps lines of text in order. A session calls it on one thread at a time.
class SessionStore {
public:
    virtual ~SessionStore() = default;

    // Passes on every line, oldest first and without its newline. It is called once, before the others.
    virtual Result<> load(const std::function<void(std::string_view line)>& take) = 0;
    // Adds the lines, all or none.
    virtual Result<> append(const std::vector<std::string>& lines) = 0;
    // Returns when all that was appended would outlive a power cut.
    virtual Result<> sync() = 0;
};
}
}
;

}  // namespace mini_agent::detail
