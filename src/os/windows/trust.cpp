#include "os/socket.hpp"

#include "os/windows/system.hpp"

namespace mini_agent::detail {

std::string system_ca_file(const std::string& /*built_in*/) { return ""; }

// Listing the store of roots would not do: Windows fetches a root only when it first builds a chain to it.
Strings system_authorities_for(const Strings& chain) {
    HCERTSTORE sent = ::CertOpenStore(CERT_STORE_PROV_MEMORY, 0, 0, 0, nullptr);
    PCCERT_CONTEXT own = nullptr;
    for (const std::string& der : chain) {
        ::CertAddEncodedCertificateToStore(sent, X509_ASN_ENCODING, reinterpret_cast<const BYTE*>(der.data()),
                                           static_cast<DWORD>(der.size()), CERT_STORE_ADD_ALWAYS,
                                           &der == &chain.front() ? &own : nullptr);
    }
    char for_servers[] = szOID_PKIX_KP_SERVER_AUTH;
    char* usage = for_servers;
    CERT_CHAIN_PARA wanted{};
    wanted.cbSize = sizeof wanted;
    wanted.RequestedUsage.Usage = {1, &usage};
    PCCERT_CHAIN_CONTEXT built = nullptr;
    Strings authorities;
    if (own && ::CertGetCertificateChain(nullptr, own, nullptr, sent, &wanted, 0, nullptr, &built)) {
        // OpenSSL checks the dates too, and says more about them.
        const bool trusted = (built->TrustStatus.dwErrorStatus & ~DWORD{CERT_TRUST_IS_NOT_TIME_VALID}) == 0;
        const CERT_SIMPLE_CHAIN& way = *built->rgpChain[0];
        for (DWORD i = way.cElement > 1 ? 1 : 0; trusted && i < way.cElement; ++i) {
            const CERT_CONTEXT& certificate = *way.rgpElement[i]->pCertContext;
            authorities.emplace_back(reinterpret_cast<const char*>(certificate.pbCertEncoded),
                                     certificate.cbCertEncoded);
        }
        ::CertFreeCertificateChain(built);
    }
    ::CertFreeCertificateContext(own);
    ::CertCloseStore(sent, 0);
    return authorities;
}

}  // namespace mini_agent::detail
