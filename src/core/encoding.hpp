// The encodings of text files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mini_agent::detail {

// The unsigned number in `size` bytes at `at`. Bytes past the end count as 0.
std::uint32_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian);

enum class Encoding { utf8, utf16le, utf16be, binary };

// Judges by the start of a file: UTF-16 has a BOM, and any other file with a NUL is binary.
Encoding detect_encoding(std::string_view start);

// Converts UTF-16 to UTF-8 in pieces of any size. Lone surrogates become U+FFFD; a BOM stays.
class Utf16Decoder {
public:
    explicit Utf16Decoder(Encoding encoding) : big_endian_(encoding == Encoding::utf16be) {}
    std::string decode(std::string_view bytes, bool last);

private:
    bool big_endian_;
    std::string pending_;
};

std::string encode_utf16(std::string_view text, Encoding encoding);

}  // namespace mini_agent::detail
