// A TLS client that verifies the certificate and the host name.
#pragma once

#include <openssl/ssl.h>

#include "net/transport.hpp"
#include "os/socket.hpp"

namespace mini_agent::detail {

// Reads from the socket, but writes to a buffer that the owner sends: OpenSSL's own writes raise SIGPIPE.
// No member blocks.
class Tls {
public:
    Tls(const Socket& socket, std::string host, const HttpOptions& options);
    Tls(const Tls&) = delete;
    Tls& operator=(const Tls&) = delete;

    // False if it needs the server's next bytes.
    bool handshake();
    // The number of bytes, 0 at the end, or nothing if none have come.
    std::optional<std::size_t> read(char* buffer, std::size_t size);
    void write(std::string_view bytes);
    // What is now to be sent.
    std::string take_output();

private:
    static int verify(X509_STORE_CTX* verification, void* self);

    std::string host_;
    std::string ca_file_;
    std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
    std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
};

}  // namespace mini_agent::detail
