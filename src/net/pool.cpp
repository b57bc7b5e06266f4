#include "net/pool.hpp"

namespace mini_agent::detail {

std::unique_ptr<Connection> ConnectionPool::take(const std::string& origin) {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (auto idle = idle_.begin(); idle != idle_.end();) {
        if (idle->origin != origin) {
            ++idle;
            continue;
        }
        std::unique_ptr<Connection> connection = std::move(idle->connection);
        idle = idle_.erase(idle);
        if (connection->reusable()) return connection;
    }
    return nullptr;
}

void ConnectionPool::keep(std::string origin, std::unique_ptr<Connection> connection) {
    const std::lock_guard<std::mutex> lock(mutex_);
    idle_.push_front({std::move(origin), std::move(connection)});
}

}  // namespace mini_agent::detail
