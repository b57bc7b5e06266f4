#include "core/base64.hpp"

#include <openssl/evp.h>

#include <algorithm>

namespace mini_agent::detail {

// Runs one of OpenSSL's two base64 functions.
static std::string convert_base64(std::string_view from,
                                  int (*convert)(unsigned char*, const unsigned char*, int)) {
    std::string to(from.size() / 3 * 4 + 5, '\0');
    const int size =
        convert(reinterpret_cast<unsigned char*>(to.data()),
                reinterpret_cast<const unsigned char*>(from.data()), static_cast<int>(from.size()));
    to.resize(static_cast<std::size_t>(std::max(size, 0)));
    return to;
}

std::string encode_base64(std::string_view bytes) { return convert_base64(bytes, EVP_EncodeBlock); }

std::string decode_base64_start(std::string_view base64) {
    return base64.empty() ? "" : convert_base64(base64.substr(0, 16), EVP_DecodeBlock);
}

}  // namespace mini_agent::detail
