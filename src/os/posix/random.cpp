#include "os/random.hpp"

#include <sys/random.h>
#include <unistd.h>

#include "core/failure.hpp"

namespace mini_agent::detail {

std::string random_id() {
    unsigned char bytes[12];
    if (::getentropy(bytes, sizeof bytes) != 0) fail_errno("Cannot get random bytes");
    std::string id;
    for (const unsigned char byte : bytes) id += "0123456789abcdef"[byte % 16];
    return id;
}

}  // namespace mini_agent::detail
