#include "server.hpp"

#include <sstream>

bool Peer::start_tls(SSL_CTX* context) {
    ssl_ = SSL_new(context);
    SSL_set_fd(ssl_, fd_);
    return SSL_accept(ssl_) == 1;
}

bool Peer::fill() {
    char buffer[16384];
    const auto size =
        ssl_ ? SSL_read(ssl_, buffer, sizeof buffer) : ::recv(socket_of(fd_), buffer, sizeof buffer, 0);
    if (size > 0) unread_.append(buffer, static_cast<std::size_t>(size));
    return size > 0;
}

bool Peer::read_head(Seen& seen) {
    while (!has(unread_, "\r\n\r\n")) {
        if (!fill()) return false;
    }
    const std::size_t end = unread_.find("\r\n\r\n");
    std::istringstream head(unread_.substr(0, end + 2));
    unread_.erase(0, end + 4);
    std::getline(head, seen.line, '\r');
    for (std::string name, value;
         std::getline(head >> std::ws, name, ':') && std::getline(head >> std::ws, value, '\r');) {
        for (char& c : name) c = static_cast<char>(std::tolower(c));
        seen.headers[name] += value;
    }
    return true;
}

bool Peer::read_body(Seen& seen) {
    const std::size_t size = std::stoul("0" + seen.header("content-length"));
    while (unread_.size() < size) {
        if (!fill()) return false;
    }
    seen.raw = unread_.substr(0, size);
    unread_.erase(0, size);
    return true;
}

bool Peer::send(std::string_view bytes) {
    if (ssl_) return SSL_write(ssl_, bytes.data(), static_cast<int>(bytes.size())) > 0;
    return ::send(socket_of(fd_), bytes.data(), static_cast<BufferSize>(bytes.size()), send_flags) ==
           static_cast<std::ptrdiff_t>(bytes.size());
}

void Peer::begin_stream() {
    send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
}

bool Peer::chunk(std::string_view bytes) {
    std::ostringstream framed;
    framed << std::hex << bytes.size() << "\r\n" << bytes << "\r\n";
    return send(framed.str());
}

void Peer::hang_up() const { stop_socket(fd_); }

void Peer::stall() {
    while (fill()) unread_.clear();
}

std::string event(const Json& data) {
    return "event: " + data["type"].get<std::string>() + "\ndata: " + data.dump() + "\n\n";
}

Json text_block(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

Json call_block(const std::string& id, const std::string& name, const Json& input) {
    return {{"type", "tool_use"}, {"id", id}, {"name", name}, {"input", input}};
}

Json error_body(const std::string& type, const std::string& message) {
    return {{"type", "error"}, {"error", {{"type", type}, {"message", message}}}};
}

Strings events_for(const Json& content, const std::string& stop_reason, std::size_t piece) {
    const Json usage = {{"input_tokens", 10}, {"cache_read_input_tokens", 3}, {"output_tokens", 1}};
    Strings events = {
        event({{"type", "message_start"}, {"message", {{"model", "served"}, {"usage", usage}}}})};
    std::string reason = "end_turn";
    for (std::size_t index = 0; index < content.size(); ++index) {
        Json start = content[index];
        Strings deltas;
        const auto in_pieces = [&](const char* type, const char* field, const std::string& whole) {
            for (std::size_t at = 0, end = 0; at < whole.size(); at = end) {
                for (end = std::min(at + piece, whole.size()); (whole[end] & 0xC0) == 0x80;) ++end;
                const Json delta = {{"type", type}, {field, whole.substr(at, end - at)}};
                deltas.push_back(
                    event({{"type", "content_block_delta"}, {"index", index}, {"delta", delta}}));
            }
        };
        if (start["type"] == "text") in_pieces("text_delta", "text", std::exchange(start["text"], ""));
        if (start["type"] == "thinking") {
            in_pieces("thinking_delta", "thinking", std::exchange(start["thinking"], ""));
            in_pieces("signature_delta", "signature", std::exchange(start["signature"], ""));
        }
        if (start.contains("input")) {
            const Json input = std::exchange(start["input"], Json::object());
            in_pieces("input_json_delta", "partial_json",
                      input.is_string() ? input.get<std::string>() : input.dump());
            reason = "tool_use";
        }
        events.push_back(
            event({{"type", "content_block_start"}, {"index", index}, {"content_block", start}}));
        events.insert(events.end(), deltas.begin(), deltas.end());
        events.push_back(event({{"type", "content_block_stop"}, {"index", index}}));
    }
    events.push_back(event({{"type", "message_delta"},
                            {"delta", {{"stop_reason", stop_reason.empty() ? reason : stop_reason}}},
                            {"usage", {{"input_tokens", nullptr}, {"output_tokens", 7}}}}));
    events.push_back(event({{"type", "message_stop"}}));
    return events;
}

Handler stream(Strings pieces) {
    return [all = std::move(pieces)](Peer& peer, const Seen&) {
        peer.begin_stream();
        for (const std::string& piece : all) {
            if (!piece.empty()) peer.chunk(piece);
        }
        peer.chunk("");
    };
}

Handler say(const std::string& text) { return stream(events_for(Json::array({text_block(text)}))); }

Handler respond(int status, const std::string& body, const std::string& headers) {
    return [=](Peer& peer, const Seen&) {
        peer.send("HTTP/1.1 " + std::to_string(status) + " Status\r\n" + headers +
                  "content-length: " + std::to_string(body.size()) + "\r\n\r\n" + body);
    };
}

Handler refuse(int status, const std::string& type, const std::string& message, const std::string& headers) {
    return respond(status, error_body(type, message).dump(), headers);
}

static sockaddr_in loopback(int port) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(static_cast<std::uint16_t>(port));
    return address;
}

int listen_on_loopback(int& port, int backlog) {
    start_sockets();
    const int fd = not_inherited(::socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_of(fd), generic, size) != 0 || ::listen(socket_of(fd), backlog) != 0 ||
        ::getsockname(socket_of(fd), generic, &size) != 0) {
        throw std::runtime_error("cannot listen on loopback");
    }
    port = ntohs(address.sin_port);
    return fd;
}

int connect_to_loopback(int port) {
    start_sockets();
    const int fd = not_inherited(::socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address = loopback(port);
    if (::connect(socket_of(fd), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return fd;
    close_socket(fd);
    return -1;
}

Server::Server(const fs::path& identity) : listener_(listen_on_loopback(port_, 128)) {
    if (identity.empty()) return;
    tls_ = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_certificate_chain_file(tls_, identity.u8string().c_str());
    SSL_CTX_use_PrivateKey_file(tls_, identity.u8string().c_str(), SSL_FILETYPE_PEM);
}

void Server::trust_clients_of(const fs::path& authority) {
    SSL_CTX_load_verify_file(tls_, authority.u8string().c_str());
    SSL_CTX_set_verify(tls_, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
}

ma::AnthropicOptions Server::options() {
    if (!acceptor_.joinable()) {
        acceptor_ = std::thread([this] {
            block_sigpipe();
            for (int fd = 0; (fd = not_inherited(::accept(socket_of(listener_), nullptr, nullptr))) >= 0;) {
                if (stopping_) return void(close_socket(fd));
                const int on = 1;
                ::setsockopt(socket_of(fd), IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<const char*>(&on),
                             sizeof on);
                ++connections_;
                const std::lock_guard<std::mutex> lock(mutex_);
                open_.push_back(fd);
                threads_.emplace_back([this, fd] {
                    serve(fd);
                    const std::lock_guard<std::mutex> done(mutex_);
                    open_.erase(std::find(open_.begin(), open_.end(), fd));
                    close_socket(fd);
                });
            }
        });
    }
    ma::AnthropicOptions options;
    options.use_environment = false;
    options.base_url = url();
    options.retry_delay = 0ms;
    return options;
}

Server::~Server() {
    stopping_ = true;
    close_socket(connect_to_loopback(port_));  // wakes the acceptor
    if (acceptor_.joinable()) acceptor_.join();
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        for (const int fd : open_) stop_socket(fd);
    }
    for (std::thread& thread : threads_) thread.join();
    close_socket(listener_);
    SSL_CTX_free(tls_);
}

void Server::serve(int fd) {
    Peer peer(fd);
    if (tunnel) {
        Seen asked;
        if (!peer.read_head(asked)) return;
        peer.send("HTTP/1.1 200 Connection established\r\n\r\n");
    }
    if (tls_ && !peer.start_tls(tls_)) return;
    for (Seen seen; peer.read_head(seen); seen = {}) {
        if (before_body) return before_body(peer, seen);
        if (!peer.read_body(seen)) return;
        Handler handler = fallback ? fallback : refuse(400, "invalid_request_error", "the script has ended");
        {
            const std::lock_guard<std::mutex> lock(mutex_);
            requests_.push_back(seen);
            if (!script_.empty()) {
                handler = script_.front();
                script_.pop_front();
            }
        }
        handler(peer, seen);
    }
}

void Server::then(Handler handler) {
    const std::lock_guard<std::mutex> lock(mutex_);
    script_.push_back(std::move(handler));
}

std::string Server::url() const {
    return (tls_ ? "https" : "http") + "://127.0.0.1:"s + std::to_string(port_);
}

std::vector<Seen> Server::requests() const {
    const std::lock_guard<std::mutex> lock(mutex_);
    return requests_;
}

fs::path make_certificate(const TempDir& dir, const std::string& name, const std::string& alt_name,
                          const std::string& issuer) {
    std::ostringstream command;
    dir.write("req.conf", "[req]\nx509_extensions=x\n[x]\nbasicConstraints=critical,CA:true\n");
    command << "openssl req -config req.conf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days "
               "2 -subj /CN="
            << name << " -addext subjectAltName=" << alt_name << " -out " << name << ".crt -keyout " << name
            << ".key";
    if (!issuer.empty()) command << " -CA " << issuer << ".crt -CAkey " << issuer << ".key";
    dir.run(command.str());
    return dir.write(name + ".pem", dir.read(name + ".crt") + dir.read(name + ".key"));
}
