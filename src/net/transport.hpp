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
    // Takes the next piece of the body, cut anywhere. If it returns false, end the request.
    std::function<bool(std::string_view bytes)> on_body{};
    // How long the server may be silent from now on; 0: no limit. It may change with each piece.
    std::function<std::chrono::milliseconds()> timeout = [] { return std::chrono::milliseconds(0); };
    // Says that the server has been reached, so that a later failure is no mistyped URL. It need not be
    // called.
    std::function<void()> on_connect = [] {};
};

// Sends the request and returns when the response has ended, whatever its status, or soon after `cancel` is
// cancelled. It follows no redirect and does not retry: an ErrorKind::network is retried by the caller.
// It is called on the prompting thread, so on many at once if agents share the provider. To change the
// request, take it by value.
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
};

// Our own transport. It keeps its connections, and is safe from any thread. With MINI_AGENT_NO_HTTP,
// each of its requests fails.
Transport http_transport(HttpOptions options = {});

}  // namespace mini_agent
