// A TLS client that verifies the certificate and the host name.
#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "core/failure.hpp"
#include "core/text.hpp"
#include "net/transport.hpp"
#include "os/file.hpp"
#include "os/socket.hpp"

namespace mini_agent::detail {

// Takes OpenSSL's error, and leaves none for the host to trip over.
static std::string take_tls_error(const char* otherwise = "the server closed the connection") {
    const unsigned long first = ERR_peek_error();
    const int number = ERR_SYSTEM_ERROR(first) ? ERR_GET_REASON(first) : errno;
    const char* reason = ERR_SYSTEM_ERROR(first) ? nullptr : ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    if (reason) return reason;
    return number != 0 ? errno_text(number) : otherwise;
}

static void require_tls(bool done, const std::string& step) {
    if (!done)
        fail(ErrorKind::tls, "Cannot set up TLS: ", step,
             " failed: ", take_tls_error("OpenSSL gives no reason"));
    errno = 0;
}

// With TLS 1.3, a server objects to our certificate only after the handshake.
static void fail_if_client_is_refused() {
    const int alert = ERR_GET_REASON(ERR_peek_last_error()) - SSL_AD_REASON_OFFSET;
    const bool is_bad_certificate = alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_UNKNOWN_CA;
    if (!is_bad_certificate && alert != SSL_AD_CERTIFICATE_REQUIRED) return;
    fail_with_hint(ErrorKind::tls, "The server refuses this client: " + take_tls_error(),
                   "set a client certificate that it trusts");
}

static void use_client_certificate(SSL_CTX* context, const std::string& chain, const std::string& key) {
    // Without this, OpenSSL would ask for a password on the terminal.
    SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
    require_tls(SSL_CTX_use_certificate_chain_file(context, chain.c_str()) == 1,
                "reading the client certificate " + chain);
    require_tls(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) == 1 &&
                    SSL_CTX_check_private_key(context) == 1,
                "reading its unencrypted key from " + key);
}

static void add_certificate(X509_STORE* store, std::string_view der) {
    const auto* cursor = reinterpret_cast<const unsigned char*>(der.data());
    X509* certificate = d2i_X509_AUX(nullptr, &cursor, static_cast<long>(der.size()));
    if (certificate) X509_STORE_add_cert(store, certificate);
    X509_free(certificate);
}

// Adds those certificates of the file that mention a subject or issuer of the chain.
static void load_relevant_certificates(X509_STORE* store, const std::string& file, STACK_OF(X509) * chain) {
    std::vector<std::string_view> names;
    for (int i = 0; i < sk_X509_num(chain); ++i) {
        const X509* certificate = sk_X509_value(chain, i);
        for (const X509_NAME* name :
             {X509_get_subject_name(certificate), X509_get_issuer_name(certificate)}) {
            const unsigned char* der = nullptr;
            std::size_t size = 0;
            if (X509_NAME_get0_der(name, &der, &size) == 1)
                names.emplace_back(reinterpret_cast<const char*>(der), size);
        }
    }
    const std::unique_ptr<BIO, int (*)(BIO*)> in(BIO_new_file(file.c_str(), "r"), BIO_free);
    unsigned char* der = nullptr;
    long size = 0;
    while (in && PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509_TRUSTED, in.get(), nullptr,
                                    nullptr) == 1) {
        const std::string_view bytes(reinterpret_cast<const char*>(der), static_cast<std::size_t>(size));
        if (any_of(names, [&](std::string_view name) { return contains(bytes, name); })) {
            add_certificate(store, bytes);
        }
        OPENSSL_free(der);
    }
}

static void load_system_authorities(X509_STORE* store, STACK_OF(X509) * chain) {
    Strings sent;
    for (int i = 0; i < sk_X509_num(chain); ++i) {
        unsigned char* der = nullptr;
        const int size = i2d_X509(sk_X509_value(chain, i), &der);
        if (size > 0) sent.emplace_back(reinterpret_cast<const char*>(der), static_cast<std::size_t>(size));
        OPENSSL_free(der);
    }
    for (const std::string& der : system_authorities_for(sent)) add_certificate(store, der);
}

// Reads from the socket, but writes to a buffer that the owner sends: OpenSSL's own writes raise SIGPIPE.
// No member blocks.
class Tls {
public:
    Tls(const Socket& socket, std::string host, const HttpOptions& options)
        : host_(std::move(host)),
          ca_file_(options.ca_file.empty() ? system_ca_file(X509_get_default_cert_file()) : options.ca_file),
          context_(nullptr, SSL_CTX_free),
          ssl_(nullptr, SSL_free) {
        ERR_clear_error();
        errno = 0;
        context_.reset(SSL_CTX_new(TLS_client_method()));
        SSL_CTX* context = context_.get();
        require_tls(context != nullptr, "SSL_CTX_new");
        // Where the system has a store, OpenSSL's own folder may be one that any user can make.
        const char* directory = options.ca_dir.empty() ? X509_get_default_cert_dir() : options.ca_dir.c_str();
        if (!options.ca_dir.empty() || !system_ca_file(directory).empty())
            require_tls(SSL_CTX_load_verify_dir(context, directory) == 1, "SSL_CTX_load_verify_dir");
        require_tls(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1,
                    "SSL_CTX_set_min_proto_version");
        if (!options.client_cert.empty())
            use_client_certificate(context, options.client_cert,
                                   options.client_key.empty() ? options.client_cert : options.client_key);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
        SSL_CTX_set_cert_verify_callback(context, verify, this);
        // As with curl, an intermediate among the authorities is enough.
        X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
        // A cut connection cannot pass for a whole reply, which has a stop reason.
        SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
        SSL_CTX_set_read_ahead(context, 1);

        ssl_.reset(SSL_new(context));
        SSL* ssl = ssl_.get();
        require_tls(ssl != nullptr, "SSL_new");
        SSL_set_bio(ssl, BIO_new_socket(socket.handle().get(), BIO_NOCLOSE), BIO_new(BIO_s_mem()));
        require_tls(SSL_get_rbio(ssl) != nullptr && SSL_get_wbio(ssl) != nullptr, "BIO_new");
        if (ip_address_bytes(host_).empty()) {
            SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
            require_tls(X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), host_.data(), host_.size()) == 1,
                        "X509_VERIFY_PARAM_set1_host");
            require_tls(
                SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host_.data()) == 1,
                "SSL_ctrl");
        } else {
            require_tls(X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host_.c_str()) == 1,
                        "X509_VERIFY_PARAM_set1_ip_asc");
        }
    }

    Tls(const Tls&) = delete;
    Tls& operator=(const Tls&) = delete;

    // False if it needs the server's next bytes.
    bool handshake() {
        ERR_clear_error();
        errno = 0;
        const int outcome = SSL_get_error(ssl_.get(), SSL_connect(ssl_.get()));
        if (outcome == SSL_ERROR_NONE || outcome == SSL_ERROR_WANT_READ) return outcome == SSL_ERROR_NONE;
        fail_if_client_is_refused();
        const std::string reason = take_tls_error();
        const long verdict = SSL_get_verify_result(ssl_.get());
        if (verdict != X509_V_OK) {
            const auto readable = guarded([&] { const File file(to_path(ca_file_)); });
            fail_with_hint(
                ErrorKind::tls,
                concat("The certificate of ", host_, " is refused: ", X509_verify_cert_error_string(verdict)),
                readable || ca_file_.empty() ? "SSL_CERT_FILE and SSL_CERT_DIR name the authorities to trust"
                                             : readable.error().message);
        }
        const std::string message = concat("The TLS handshake with ", host_, " failed: ", reason);
        if (outcome != SSL_ERROR_SSL) fail(ErrorKind::network, message);
        fail_with_hint(ErrorKind::tls, message,
                       "if the server speaks plain HTTP, begin the base URL with http://");
    }

    // The number of bytes, 0 at the end, or nothing if none have come.
    std::optional<std::size_t> read(char* buffer, std::size_t size) {
        ERR_clear_error();
        std::size_t count = 0;
        const int outcome = SSL_get_error(ssl_.get(), SSL_read_ex(ssl_.get(), buffer, size, &count));
        if (outcome == SSL_ERROR_WANT_READ) return std::nullopt;
        if (outcome == SSL_ERROR_NONE || outcome == SSL_ERROR_ZERO_RETURN) return count;
        fail_if_client_is_refused();
        fail(ErrorKind::network, "The connection broke: ", take_tls_error());
    }

    void write(std::string_view bytes) {
        std::size_t count = 0;
        if (SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count) == 1) return;
        fail(ErrorKind::network, "The connection broke: ", take_tls_error());
    }

    // What is now to be sent.
    std::string take_output() {
        BIO* out = SSL_get_wbio(ssl_.get());
        std::string bytes(BIO_ctrl_pending(out), '\0');
        if (!bytes.empty()) BIO_read(out, bytes.data(), static_cast<int>(bytes.size()));
        return bytes;
    }

private:
    // Decoding a whole CA bundle costs tens of milliseconds and over a megabyte for each connection, so it is
    // done only if the few certificates that look relevant do not suffice. OpenSSL alone decides on trust.
    static int verify(X509_STORE_CTX* verification, void* self) {
        const std::string& file = static_cast<Tls*>(self)->ca_file_;
        X509_STORE* store = X509_STORE_CTX_get0_store(verification);
        STACK_OF(X509)* chain = X509_STORE_CTX_get0_untrusted(verification);
        if (file.empty()) {
            load_system_authorities(store, chain);
        } else {
            load_relevant_certificates(store, file, chain);
        }
        const std::unique_ptr<X509_STORE_CTX, void (*)(X509_STORE_CTX*)> trial(X509_STORE_CTX_new(),
                                                                               X509_STORE_CTX_free);
        X509* certificate = X509_STORE_CTX_get0_cert(verification);
        const bool do_suffice = trial && X509_STORE_CTX_init(trial.get(), store, certificate, chain) == 1 &&
                                X509_verify_cert(trial.get()) == 1;
        if (!do_suffice && !file.empty()) X509_STORE_load_file(store, file.c_str());
        ERR_clear_error();
        return X509_verify_cert(verification) == 1 ? 1 : 0;
    }

    std::string host_;
    std::string ca_file_;
    std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
    std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
};

}  // namespace mini_agent::detail
