// The provider for the Anthropic Messages API and compatible servers.
#pragma once

#include "net/transport.hpp"
#include "provider/provider.hpp"

namespace mini_agent {

struct AnthropicOptions {
    // If true, an empty field is filled from the environment variable that its comment names. The variables
    // are read once, when the provider is made.
    bool use_environment = true;

    // Anthropic's own host needs one of these two. If you set either, neither variable is read.
    std::string api_key{};     // ANTHROPIC_API_KEY; sent as x-api-key
    std::string auth_token{};  // ANTHROPIC_AUTH_TOKEN; sent as a Bearer token
    std::string base_url{};    // ANTHROPIC_BASE_URL, else https://api.anthropic.com

    // For one reply, thinking included. 0: 128,000 on Anthropic's own host, and 32,000 on any other.
    int max_tokens = 0;
    bool streaming = true;       // false for a server that cannot stream
    bool prompt_caching = true;  // marks the system prompt and the newest user block

    std::chrono::milliseconds timeout = std::chrono::seconds(300);         // without a byte; 0: none
    std::chrono::milliseconds connect_timeout = std::chrono::seconds(10);  // also for the handshake; 0: none
    int max_retries = 6;  // for each request; at most 2 until the server has been reached
    std::chrono::milliseconds retry_delay{500};  // the first; it doubles up to 32 s

    // These override ours; an empty value removes one. ANTHROPIC_CUSTOM_HEADERS adds "Name: value" lines.
    Headers headers{};
    // Called before each attempt, on the prompting thread, for tokens that expire. Overrides `headers`.
    std::function<Headers()> get_headers{};
    // Fields of the request's body, other than "messages". These override ours; null removes one.
    Json extra_body{};
    // Definitions of tools that the API runs itself, such as its web search.
    std::vector<Json> server_tools{};

    std::string proxy{};     // HTTPS_PROXY, HTTP_PROXY or ALL_PROXY: [http://][user:password@]host[:port]
    std::string no_proxy{};  // NO_PROXY; loopback is never proxied
    std::string ca_file{};   // SSL_CERT_FILE, else the system's authorities
    std::string ca_dir{};    // SSL_CERT_DIR, else OpenSSL's default

    // Asks the server to stream a call's input while it is written. Without that, a long call is minutes of
    // silence. If this is unset, only Anthropic's own host is asked, as other servers may refuse the field.
    std::optional<bool> eager_input_streaming{};

    // How many connections are kept for later requests, and for how long. There is no timer: the next request
    // closes those that are too old.
    std::size_t max_idle_connections = 32;
    std::chrono::milliseconds idle_timeout = std::chrono::seconds(60);

    std::string effort{};  // "low", "medium", "high", "xhigh" or "max"; empty: the model's own default
    // Asks for the model's thinking as text, where newer models also put their remarks between calls.
    // Claude 4.5 and older refuse this.
    bool show_thinking = false;

    // Your own HTTP stack. If you set it, the settings that HttpOptions also has no longer apply, while
    // `timeout` and the retries still do. No key is demanded either, as a transport may sign the request
    // itself.
    Transport transport{};

    // Takes the place of `timeout` for an unstreamed request, which is silent until its reply is done. If it
    // is unset, such a request gets 15 minutes, or more for a max_tokens over 32,000.
    std::optional<std::chrono::milliseconds> unstreamed_timeout{};

    // PEM files for a server that asks for a client certificate: yours and then its intermediates, and the
    // key, which must not be encrypted. Without `client_key`, the key is in the first file too.
    std::string client_cert{};
    std::string client_key{};

    // Keeps the prompt cache for an hour and not five minutes, for a run that waits on a person. Writing to
    // it then costs more.
    bool cache_for_an_hour = false;
};

// Makes a provider. It never returns null: a bad setting or a missing key becomes the error of each request.
// It connects at the first request and keeps the connection. Agents on any threads may share it, and requests
// that run at the same time get a connection each.
std::shared_ptr<Provider> anthropic_provider(AnthropicOptions options = {});

}  // namespace mini_agent
