// Our own Transport.
#include "core/shared.hpp"
#include "net/headers.hpp"
#include "net/httplib.hpp"
#include "net/idle_pool.hpp"
#include "net/proxy.hpp"
#include "os/environment.hpp"

namespace mini_agent::detail {

// httplib could write this too, but each version encodes the target anew and adds other headers.
static std::string request_head(const char* method, const std::string& target, const Headers& headers) {
    std::string head = concat(method, " ", target, " HTTP/1.1\r\n");
    for (const auto& [name, value] : headers) head.append(name).append(": ").append(value).append("\r\n");
    return head + "\r\n";
}

static void open_tunnel(Connection& connection, const Url& proxy, const Url& server,
                        const WaitLimits& limits) {
    const std::string target = server.authority(true);
    Headers headers = {{"host", target}};
    add_proxy_credentials(headers, proxy);
    connection.write(request_head("CONNECT", target, headers), limits);
    Error error{ErrorKind::network,
                concat("The proxy ", proxy.authority(true), " refused to connect to ", target)};
    const HttpReceiver receiver{[&](int status, const Headers&) { error.status = status; },
                                [](std::string_view) { return true; }, [&] { return limits.timeout; }};
    read_response(connection, "CONNECT", receiver, limits);
    if (error.status == 407) error.hint = proxy_password_hint;
    if (error.status / 100 != 2) throw Failure(std::move(error));
}

class HttpClient {
public:
    explicit HttpClient(HttpOptions options)
        : options_(std::move(options)),
          proxies_(proxy_settings(options_)),
          pool_(options_.max_idle_connections, options_.idle_timeout) {
        if (!options_.use_environment) return;
        fill_from_variables(options_.ca_file, {"SSL_CERT_FILE"});
        fill_from_variables(options_.ca_dir, {"SSL_CERT_DIR"});
    }

    void post(const HttpRequest& request, const HttpReceiver& receiver, const CancelToken& cancel) {
        const Url server = parse_url(request.url, "URL");
        const std::optional<Url> proxy = choose_proxy(proxies_, server);
        const std::string head = post_head(request, server, proxy);

        const auto exchange = [&](std::unique_ptr<Connection>& connection) {
            receiver.on_connect();
            const WaitLimits limits{cancel, receiver.timeout()};
            connection->write(head, limits);
            connection->write(request.body, limits);
            if (read_response(*connection, "POST", receiver, limits))
                pool_.keep(server.origin(), std::move(connection));
        };
        if (std::unique_ptr<Connection> kept = take_kept(server)) {
            try {
                return exchange(kept);
            } catch (const Failure& failure) {
                // A server may close a kept connection just as it is used again; llama.cpp does after each
                // stream.
                if (failure.error.kind != ErrorKind::network || !kept->ended_unanswered()) throw;
            }
        }
        std::unique_ptr<Connection> fresh = connect(server, proxy, cancel);
        exchange(fresh);
    }

private:
    std::unique_ptr<Connection> take_kept(const Url& server) {
        std::unique_ptr<Connection> kept = pool_.take(server.origin());
        while (kept && !kept->reusable()) kept = pool_.take(server.origin());
        return kept;
    }

    static std::string post_head(const HttpRequest& request, const Url& server,
                                 const std::optional<Url>& proxy) {
        Headers headers = {{"host", server.authority(false)}, {"accept", "*/*"}};
        for (const auto& [name, value] : request.headers) headers[to_lower(name)] = value;
        check_headers(headers);
        headers["content-length"] = std::to_string(request.body.size());
        headers.erase("expect");
        const std::string path = starts_with(server.path, "/") ? server.path : "/" + server.path;
        if (!proxy || server.tls) return request_head("POST", path, headers);
        add_proxy_credentials(headers, *proxy);
        return request_head("POST", server.origin() + path, headers);
    }

    std::unique_ptr<Connection> connect(const Url& server, const std::optional<Url>& proxy,
                                        const CancelToken& cancel) const {
        const Url& peer = proxy ? *proxy : server;
        const Millis timeout = options_.connect_timeout;
        auto connection = std::make_unique<Connection>(Socket(peer.host, peer.port, timeout, cancel));
        const WaitLimits limits{cancel, timeout, deadline_after(timeout)};
        if (server.tls && proxy) open_tunnel(*connection, *proxy, server, limits);
        if (server.tls) connection->start_tls(server.host, options_, limits);
        return connection;
    }

    HttpOptions options_;
    const ProxySettings proxies_;
    IdlePool<Connection> pool_;
};

}  // namespace mini_agent::detail

mini_agent::Transport mini_agent::http_transport(HttpOptions options) {
    return [client = detail::new_shared<detail::HttpClient>(std::move(options))](
               const HttpRequest& request, HttpReceiver& receiver, const CancelToken& cancel) {
        return detail::guarded([&] { client->post(request, receiver, cancel); });
    };
}
