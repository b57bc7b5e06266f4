// BLAKE2b without a key, as in RFC 7693. OpenSSL has it too, but only net/ may depend on that.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/hot.hpp"

namespace mini_agent::detail {

class Blake2b {
public:
    // The hash of 160 bits in hex digits, as `b2sum -l 160` prints it.
    static std::string hash(std::string_view bytes) {
        Blake2b hasher;
        for (; bytes.size() > block_size; bytes.remove_prefix(block_size))
            hasher.compress(bytes.substr(0, block_size), false);
        hasher.compress(bytes, true);

        std::string hex;
        for (std::size_t i = 0; i < hash_size; ++i) {
            const std::uint64_t byte = hasher.state_[i / 8] >> (i % 8 * 8);
            hex += "0123456789abcdef"[byte >> 4 & 15];
            hex += "0123456789abcdef"[byte & 15];
        }
        return hex;
    }

private:
    static constexpr std::size_t block_size = 128;
    static constexpr std::size_t hash_size = 20;
    static constexpr std::array<std::uint64_t, 8> initial = {
        0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1,
        0x510E527FADE682D1, 0x9B05688C2B3E6C1F, 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179};
    // For each round, the order in which it takes the words of the block.
    static constexpr std::uint8_t schedule[10][16] = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                                                      {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
                                                      {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
                                                      {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
                                                      {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
                                                      {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
                                                      {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
                                                      {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
                                                      {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
                                                      {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0}};

    Blake2b() { state_[0] ^= 0x01010000 ^ hash_size; }

    static std::uint64_t rotate_right(std::uint64_t word, int bits) {
        return word >> bits | word << (64 - bits);
    }

    static void mix(std::uint64_t& a, std::uint64_t& b, std::uint64_t& c, std::uint64_t& d,
                    std::uint64_t first, std::uint64_t second) {
        a += b + first;
        d = rotate_right(d ^ a, 32);
        c += d;
        b = rotate_right(b ^ c, 24);
        a += b + second;
        d = rotate_right(d ^ a, 16);
        c += d;
        b = rotate_right(b ^ c, 63);
    }

    MINI_AGENT_DETAIL_HOT void compress(std::string_view block, bool is_last) {
        std::uint64_t words[16] = {};  // little-endian, and filled up with zeros
        for (std::size_t i = 0; i < block.size(); ++i)
            words[i / 8] |= std::uint64_t{static_cast<unsigned char>(block[i])} << (i % 8 * 8);
        size_ += block.size();

        std::uint64_t v[16];
        for (std::size_t i = 0; i < 8; ++i) {
            v[i] = state_[i];
            v[i + 8] = initial[i];
        }
        v[12] ^= size_;
        if (is_last) v[14] = ~v[14];
        for (int round = 0; round < 12; ++round) {
            const std::uint8_t* order = schedule[round % 10];
            mix(v[0], v[4], v[8], v[12], words[order[0]], words[order[1]]);
            mix(v[1], v[5], v[9], v[13], words[order[2]], words[order[3]]);
            mix(v[2], v[6], v[10], v[14], words[order[4]], words[order[5]]);
            mix(v[3], v[7], v[11], v[15], words[order[6]], words[order[7]]);
            mix(v[0], v[5], v[10], v[15], words[order[8]], words[order[9]]);
            mix(v[1], v[6], v[11], v[12], words[order[10]], words[order[11]]);
            mix(v[2], v[7], v[8], v[13], words[order[12]], words[order[13]]);
            mix(v[3], v[4], v[9], v[14], words[order[14]], words[order[15]]);
        }
        for (std::size_t i = 0; i < 8; ++i) state_[i] ^= v[i] ^ v[i + 8];
    }

    std::array<std::uint64_t, 8> state_ = initial;
    std::uint64_t size_ = 0;
};

}  // namespace mini_agent::detail
