// Where the lines of a session are kept. The file is one store; derive from this for your database.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace mini_agent {

// Keeps the lines of one session, in order and byte for byte. Each is one JSON object in UTF-8, without a
// newline or a NUL. It is called on the thread that changes the session, one call at a time, and must not
// call the session. An abort does not interrupt it, so give your queries a timeout. If it returns an error or
// throws, the run ends, and the next run calls it again. It is the store's job to keep a second writer out.
class SessionStore {
public:
    virtual ~SessionStore() = default;

    // Calls `take` with every line, oldest first. It is called once, before the other functions.
    virtual Result<> load(const std::function<void(std::string_view line)>& take) = 0;
    // Adds the lines, all or none.
    virtual Result<> append(const std::vector<std::string>& lines) = 0;
    // Returns when all that was appended would outlive a power cut. It is called once a turn.
    virtual Result<> sync() { return {}; }

    // Override these two if you can give a line again, by its place among all that load() has given and
    // append() has taken, from 0. Old entries then stay out of memory. Any thread may ask for one.
    virtual bool can_seek() const { return false; }
    virtual Result<std::string> line(std::uint64_t /*number*/) { return Error{}; }
};

}  // namespace mini_agent
