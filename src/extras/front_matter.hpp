// Reading the YAML at the start of a skill.
#pragma once

#include "core/text.hpp"

namespace mini_agent::detail {

// How many hex digits follow a backslash and this letter.
static std::size_t digits_of_escape(char letter) {
    switch (letter) {
        case 'x': return 2;
        case 'u': return 4;
        case 'U': return 8;
        default: return 0;
    }
}

// Appends what the escape stands for whose backslash is at `at`, and returns its length.
static std::size_t append_unescaped(std::string& text, const std::string& value, std::size_t at) {
    const char letter = value[at + 1];
    const std::size_t digits = digits_of_escape(letter);
    int code = 0;
    if (digits == 0 || !parse_int(value.substr(at + 2, digits), code, 16)) {
        const bool is_white_space = contains("nrt", {&letter, 1});
        text += is_white_space ? ' ' : letter;
        return 2;
    }
    const std::size_t length = 2 + digits;
    const unsigned unit = std::min(static_cast<unsigned>(code), 0x10FFFFU);
    // A pair is JSON's form of a character beyond the first plane.
    const unsigned next = escaped_unit(value, at + length);
    const bool is_pair = is_high_surrogate(unit) && is_low_surrogate(next);
    append_char(text, is_pair ? from_surrogates(unit, next) : unit);
    return is_pair ? length + 6 : length;
}

// The text inside YAML's quotes. If anything but a comment follows them, they are part of the text.
inline std::string unquoted(const std::string& value) {
    const char quote = value[0];
    std::string text;
    for (std::size_t at = 1; at < value.size();) {
        const char c = value[at];
        if (c == '\\' && quote == '"') {
            at += append_unescaped(text, value, at);
        } else if (c != quote) {
            text += c;
            ++at;
        } else if (quote == '\'' && value[at + 1] == quote) {
            text += quote;
            at += 2;
        } else {
            const bool is_end = at + 1 == value.size() || value.compare(at + 1, 2, " #") == 0;
            return is_end ? one_line(text) : value;
        }
    }
    return one_line(text);
}

// A field of a file's YAML front matter, on one line. It goes on in indented lines, and in quotes up to the
// next key.
inline std::string front_matter_field(std::string_view text, const std::string& key) {
    const std::vector<std::string_view> lines = split(text, "\n");
    const auto is_indented = [&](std::size_t i) {
        return i < lines.size() && contains(" \t", lines[i].substr(0, 1));
    };
    const auto is_words = [&](std::size_t i) {
        const std::string_view word = i < lines.size() ? split(lines[i], " \t")[0] : "---";
        return !ends_with(word, ":") && !starts_with(word, "#") && word != "---";
    };
    if (trim(lines.front()) != "---") return "";
    for (std::size_t i = 1; i < lines.size() && trim(lines[i]) != "---"; ++i) {
        if (!starts_with(lines[i], key + ":")) continue;
        std::string value(trim(lines[i].substr(key.size() + 1)));
        if (value.empty() && is_indented(i + 1)) value = trim(lines[++i]);
        const char form = value[0];
        const bool is_quoted = form == '"' || form == '\'';
        if (form == '|' || form == '>') value.clear();
        for (++i; is_indented(i) || (is_quoted && is_words(i)); ++i) {
            // In double quotes, a backslash at the end of a line takes the place of the space.
            if (form == '"' && value.back() == '\\') {
                value.pop_back();
            } else {
                value += ' ';
            }
            value += trim(lines[i]);
        }
        return is_quoted ? unquoted(one_line(value)) : one_line(value);
    }
    return "";
}

}  // namespace mini_agent::detail
