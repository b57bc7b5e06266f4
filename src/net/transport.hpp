// The interface between the Messages API and the network: one POST request, and its response in pieces.
// Set AnthropicOptions::transport to use your own HTTP stack, or to wrap ours.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "core/error.hpp"
#include "os/cancel.hpp"

namespace mini_agent {

// HTTP headers by name. Case does not matter.
using Headers = std::map<std::string, std::string>;

// A POST request.
struct HttpRequest {
    std::string url{};
    Headers headers{};  // with names in lower case
    std::string body{};
};

// Where a transport puts the response. Call these on the thread that called the transport. None throws.
// To watch the response, copy the receiver and replace a member of the copy.
struct HttpReceiver {
    // Takes the status and the headers, once, before the body.
    std::function<void(int status, const Headers& headers)> on_head{};
    // Takes the next piece of the body, cut anywhere. If it returns false, stop reading and return success.
    std::function<bool(std::string_view bytes)> on_body{};
    // Tells the transport how long it may wait for the next byte, or 0 for no limit. Ask again after each
    // piece.
    std::function<std::chrono::milliseconds()> timeout = [] { return std::chrono::milliseconds(0); };
    // Call this once you are connected, if you can tell. A server that was never reached gets fewer retries.
    std::function<void()> on_connect = [] {};
};

// Sends the request, and returns when the response has ended. A response with any status is a success, a
// redirect too. If the connection fails, return ErrorKind::network, and the library retries. Any other error,
// or an exception, ends the run. Return ErrorKind::aborted soon after `cancel` is cancelled. It is called on
// the prompting thread, so on many threads at once if agents share the provider. To change the request, take
// it by value.
using Transport =
    std::function<Result<>(const HttpRequest& request, HttpReceiver& receiver, const CancelToken& cancel)>;

// The settings of our own transport. Each is described in AnthropicOptions, under the same name.
struct HttpOptions {
    bool use_environment = true;
    std::chrono::milliseconds connect_timeout = std::chrono::seconds(10);
    std::string proxy{};
    std::string no_proxy{};
    std::string ca_file{};
    std::string ca_dir{};
    std::size_t max_idle_connections = 32;
    std::chrono::milliseconds idle_timeout = std::chrono::seconds(60);
    std::string client_cert{};
    std::string client_key{};
};

// Makes our own transport, for you to wrap. It keeps connections open between requests, and is safe from any
// thread. With MINI_AGENT_NO_HTTP, every request through it fails.
Transport http_transport(HttpOptions options = {});

}  // namespace mini_agent
