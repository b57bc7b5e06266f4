#pragma once

#include <cstring>

#include "core/text.hpp"

namespace mini_agent::detail {

// The size and a quick hash of some bytes, which is the same in every build. It tells a change by accident,
// and costs each read next to nothing. The journal, which finds files by their hash, needs a stronger one.
class Fingerprint {
public:
    // All pieces but the last must be a multiple of 8 bytes.
    MINI_AGENT_DETAIL_HOT void add(std::string_view bytes) {
        size_ += bytes.size();
        std::uint64_t word = 0;
        for (; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
            std::memcpy(&word, bytes.data(), sizeof word);
            mix(word);
        }
        if (bytes.empty()) return;
        word = 0;
        std::memcpy(&word, bytes.data(), bytes.size());
        mix(word);
    }

    void add_number(std::uint64_t number) { mix(number); }

    std::string text() const { return concat(size_, "-", hash_); }

    // The hash alone, in 13 characters.
    std::string short_text() const {
        std::string text(13, '0');
        for (std::size_t i = 0; i < text.size(); ++i)
            text[i] = "0123456789abcdefghijklmnopqrstuv"[hash_ >> (5 * i) & 31];
        return text;
    }

private:
    void mix(std::uint64_t word) {
        hash_ = (hash_ ^ word) * 0x9E3779B97F4A7C15;
        hash_ ^= hash_ >> 29;
    }

    std::uint64_t size_ = 0;
    std::uint64_t hash_ = 1;
};

inline std::string fingerprint_of(std::string_view bytes) {
    Fingerprint fingerprint;
    fingerprint.add(bytes);
    return fingerprint.text();
}

}  // namespace mini_agent::detail
