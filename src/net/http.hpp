// POST requests on one kept connection, through a proxy if the route has one.
#pragma once

#include "net/connection.hpp"

namespace mini_agent::detail {

struct HttpResponse {
    int status = 0;   // 0 until the head has come
    Headers headers;  // with names in lower case
};

class HttpClient {
public:
    using Receiver = std::function<void(std::string_view bytes)>;

    // Connects unless the last connection is still good.
    void connect(const Route& route, std::chrono::milliseconds timeout, const CancelToken& cancel);

    // Fills in `response`, then passes on its body. Borrows `body` without copying it.
    void post(const Route& route, Headers headers, std::string& body, const Patience& patience,
              HttpResponse& response, const Receiver& receive);

private:
    std::unique_ptr<Connection> connection_;
};

}  // namespace mini_agent::detail
