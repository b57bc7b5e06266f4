// Where the lines of a session are kept. The file is one store; derive from this for your database.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace mini_agent {

// Keeps lines in order and byte for byte. Each is one JSON object in UTF-8, without a newline or a NUL.
// A session calls its store on one thread at a time, and the store must not call the session. Keeping a
// second writer out is the store's job. An error, or an exception, ends the run that needed the store.
class SessionStore {
public:
    virtual ~SessionStore() = default;

    // Passes on every line, oldest first. It is called once, before the others.
    virtual Result<> load(const std::function<void(std::string_view line)>& take) = 0;
    // Adds the lines, all or none.
    virtual Result<> append(const std::vector<std::string>& lines) = 0;
    // Returns when all that was appended would outlive a power cut. It is called once a turn.
    virtual Result<> sync() { return {}; }
};

}  // namespace mini_agent
