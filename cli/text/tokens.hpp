// Counts of tokens as the user reads them.
#pragma once

#include "text.hpp"

inline std::int64_t all_tokens(const ma::Usage& usage) {
    return usage.total() + usage.cache_read + usage.cache_write;
}

inline std::string tokens_line(const ma::Usage& usage) {
    Strings parts = {"Tokens: " + std::to_string(all_tokens(usage)), "In: " + std::to_string(usage.input),
                     "Out: " + std::to_string(usage.output)};
    if (usage.cache_read > 0) parts.push_back("Cache read: " + std::to_string(usage.cache_read));
    if (usage.cache_write > 0) parts.push_back("Cache write: " + std::to_string(usage.cache_write));
    return "[" + joined(parts, " | ") + "]";
}
