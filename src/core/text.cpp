#include "core/text.hpp"

#include <charconv>

#include "core/assert.hpp"

namespace mini_agent::detail {

static constexpr std::string_view ascii_spaces = " \t\r\n\v\f";

static bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

std::string join(std::initializer_list<Piece> pieces) {
    constexpr std::size_t max_digits = 20;
    std::size_t size = 0;
    for (const Piece& piece : pieces) size += piece.number ? max_digits : piece.text.size();
    std::string text;
    text.reserve(size);
    for (const Piece& piece : pieces) {
        if (!piece.number) {
            text += piece.text;
            continue;
        }
        char digits[max_digits];
        const std::to_chars_result written =
            piece.is_signed
                ? std::to_chars(digits, std::end(digits), static_cast<std::int64_t>(*piece.number))
                : std::to_chars(digits, std::end(digits), *piece.number);
        text.append(digits, static_cast<std::size_t>(written.ptr - digits));
    }
    return text;
}

std::string join_with(const Strings& parts, std::string_view separator) {
    std::string text;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (i > 0) text += separator;
        text += parts[i];
    }
    return text;
}

bool is_name_char(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
}

std::string legal_name(std::string_view name) {
    std::string legal(name.empty() ? "unnamed" : name.substr(0, 128));
    for (char& c : legal) c = is_name_char(c) ? c : '_';
    return legal;
}

bool parse_int(std::string_view text, int& number, int base) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    return error == std::errc() && end == text.data() + text.size() && number >= 0;
}

unsigned escaped_unit(std::string_view text, std::size_t at) {
    unsigned unit = 0;
    if (at + 6 <= text.size() && text.substr(at, 2) == "\\u") {
        std::from_chars(text.data() + at + 2, text.data() + at + 6, unit, 16);
    }
    return unit;
}

std::string to_lower(std::string_view text) {
    std::string lower(text);
    for (char& c : lower) {
        if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    }
    return lower;
}

MINI_AGENT_DETAIL_HOT std::string_view trim(std::string_view text) {
    const std::size_t first = text.find_first_not_of(ascii_spaces);
    if (first == npos) return "";
    return text.substr(first, text.find_last_not_of(ascii_spaces) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> parts;
    while (true) {
        const std::size_t end = text.find_first_of(separators);
        parts.push_back(text.substr(0, end));
        if (end == npos) return parts;
        text.remove_prefix(end + 1);
    }
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
    std::string replaced;
    for (std::size_t at = text.find(from); at != npos; at = text.find(from)) {
        replaced.append(text.substr(0, at)).append(to);
        text.remove_prefix(at + from.size());
    }
    replaced.append(text);
    return replaced;
}

std::size_t count_occurrences(std::string_view text, std::string_view part) {
    std::size_t count = 0;
    for (std::size_t at = text.find(part); at != npos; at = text.find(part, at + part.size())) ++count;
    return count;
}

MINI_AGENT_DETAIL_HOT std::size_t count_newlines(std::string_view text) {
    // Compilers vectorise a loop of fixed length at -O2, which they do not do for std::count.
    constexpr std::size_t block = 128;
    std::size_t count = 0;
    for (; text.size() >= block; text.remove_prefix(block)) {
        unsigned char in_block = 0;
        for (std::size_t i = 0; i < block; ++i) in_block += static_cast<unsigned char>(text[i] == '\n');
        count += in_block;
    }
    return count + static_cast<std::size_t>(std::count(text.begin(), text.end(), '\n'));
}

bool is_blank(std::string_view text) {
    constexpr std::u32string_view others = U"\x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000\uFEFF";
    while (!text.empty()) {
        const char32_t c = pop_char(text);
        const bool in_range = (c >= 9 && c <= 13) || (c >= 0x1C && c <= 0x20) || (c >= 0x2000 && c <= 0x200A);
        if (!in_range && others.find(c) == std::u32string_view::npos) return false;
    }
    return true;
}

std::string one_line(std::string_view text) {
    std::string line;
    for (const std::string_view word : split(text, ascii_spaces)) {
        if (!word.empty()) line.append(line.empty() ? "" : " ").append(word);
    }
    return line;
}

static unsigned bytes_following(unsigned lead) {
    if (lead < 0xE0) return 1;
    return lead < 0xF0 ? 2 : 3;
}

struct ByteRange {
    unsigned low = 0x80;
    unsigned high = 0xBF;
};

// It rules out overlong forms, surrogates and codes past U+10FFFF.
static ByteRange range_of_second_byte(unsigned lead) {
    switch (lead) {
        case 0xE0: return {0xA0, 0xBF};
        case 0xED: return {0x80, 0x9F};
        case 0xF0: return {0x90, 0xBF};
        case 0xF4: return {0x80, 0x8F};
        default: return {};
    }
}

MINI_AGENT_DETAIL_HOT char32_t pop_char(std::string_view& text) {
    MINI_AGENT_DETAIL_ASSERT(!text.empty());
    const unsigned lead = static_cast<unsigned char>(text.front());
    text.remove_prefix(1);
    if (lead < 0x80) return lead;
    if (lead < 0xC2 || lead > 0xF4) return not_a_char;
    const unsigned following = bytes_following(lead);
    char32_t code = lead & (0x3FU >> following);
    for (unsigned i = 0; i < following; ++i) {
        const ByteRange range = i == 0 ? range_of_second_byte(lead) : ByteRange();
        const unsigned byte = text.empty() ? 0 : static_cast<unsigned char>(text.front());
        if (byte < range.low || byte > range.high) return not_a_char;
        code = code << 6 | (byte & 0x3F);
        text.remove_prefix(1);
    }
    return code;
}

void append_char(std::string& text, char32_t code) {
    if (code < 0x80) return text.push_back(static_cast<char>(code));
    unsigned following = 1;
    if (code >= 0x800) ++following;
    if (code >= 0x10000) ++following;
    const unsigned lead_bits = 0xFF80U >> following;
    text += static_cast<char>(lead_bits | code >> (6 * following));
    while (following > 0) {
        --following;
        text += static_cast<char>(0x80 | (code >> (6 * following) & 0x3F));
    }
}

std::size_t unfinished_bytes(std::string_view text) {
    for (std::size_t back = 1; back <= std::min<std::size_t>(3, text.size()); ++back) {
        std::string_view rest = text.substr(text.size() - back);
        if (static_cast<unsigned char>(rest.front()) >= 0xC2)
            return pop_char(rest) == not_a_char && rest.empty() ? back : 0;
    }
    return 0;
}

std::string mend_utf8(std::string text) {
    const std::size_t ascii = plain_length(text, [](char c) { return !is_ascii(c); });
    if (ascii == text.size()) return text;
    std::string mended;
    std::size_t copied = 0;
    for (std::string_view rest = std::string_view(text).substr(ascii); !rest.empty();) {
        const std::size_t at = text.size() - rest.size();
        if (pop_char(rest) != not_a_char) continue;
        mended.append(text, copied, at - copied).append("\xEF\xBF\xBD");
        copied = text.size() - rest.size();
    }
    if (copied == 0) return text;
    mended.append(text, copied);
    return mended;
}

std::string_view first_bytes(std::string_view text, std::size_t limit) {
    for (int i = 0; i < 3 && limit > 0 && limit < text.size() && is_continuation(text[limit]); ++i) --limit;
    return text.substr(0, limit);
}

std::string_view last_bytes(std::string_view text, std::size_t limit) {
    if (text.size() <= limit) return text;
    text.remove_prefix(text.size() - limit);
    for (int i = 0; i < 3 && !text.empty() && is_continuation(text.front()); ++i) text.remove_prefix(1);
    return text;
}

std::string_view first_chars(std::string_view text, std::size_t count) {
    std::string_view rest = text;
    for (; count > 0 && !rest.empty(); --count) pop_char(rest);
    return text.substr(0, text.size() - rest.size());
}

std::string shorten(std::string_view text, std::size_t limit) {
    if (text.size() <= limit) return std::string(text);
    const std::string_view head = first_bytes(text, limit - limit / 2);
    const std::string_view tail = last_bytes(text, limit / 2);
    const std::size_t omitted = text.size() - head.size() - tail.size();
    return concat(head, "\n[truncated: ", omitted, " bytes omitted]\n", tail);
}

}  // namespace mini_agent::detail
