// Base64. OpenSSL has it too, but only net/ may depend on that.
#pragma once

#include <string>
#include <string_view>

namespace mini_agent::detail {

std::string encode_base64(std::string_view bytes);
// The first bytes that `base64` stands for: enough for image_media_type().
std::string decode_base64_start(std::string_view base64);

}  // namespace mini_agent::detail
