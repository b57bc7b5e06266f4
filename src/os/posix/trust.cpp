#include "os/socket.hpp"

#include "os/file.hpp"

namespace mini_agent::detail {

// A static or bundled OpenSSL was built for the layout of another system.
std::string system_ca_file(const std::string& built_in) {
    for (const char* file : {
             built_in.c_str(),
             "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Alpine, Arch
             "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
             "/etc/pki/tls/certs/ca-bundle.crt",                   // older versions of those
             "/etc/ssl/ca-bundle.pem",                             // openSUSE
             "/etc/ssl/cert.pem",                                  // macOS, the BSDs
         }) {
        if (file_id(file)) return file;
    }
    return built_in;
}

Strings system_authorities_for(const Strings& /*chain*/) { return {}; }

}  // namespace mini_agent::detail
