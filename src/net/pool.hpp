// Connections that are kept for the next request.
#pragma once

#include <list>
#include <mutex>

#include "net/connection.hpp"

namespace mini_agent::detail {

// Safe from any thread.
class ConnectionPool {
public:
    // A connection to `origin` that can take a request, or null.
    std::unique_ptr<Connection> take(const std::string& origin);
    void keep(std::string origin, std::unique_ptr<Connection> connection);

private:
    struct Idle {
        std::string origin;
        std::unique_ptr<Connection> connection;
    };

    std::mutex mutex_;
    std::list<Idle> idle_;  // the newest first
};

}  // namespace mini_agent::detail
