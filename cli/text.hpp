// Text that is safe to put on a terminal, and messages for standard error.
#pragma once

#include <iostream>
#include <sstream>

#include "mini_agent.hpp"

namespace ma = mini_agent;

// Drops the control characters, C1 included, with which a model or a tool could take over a terminal.
inline std::string printable(std::string_view text) {
    std::string safe;
    safe.reserve(text.size());
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        if (byte >= 0x80 && byte < 0xA0 && !safe.empty() && safe.back() == '\xC2') {
            safe.pop_back();
        } else if ((byte >= 0x20 && byte != 0x7F) || c == '\n' || c == '\t') {
            safe += c;
        }
    }
    return safe;
}

// Spells them out instead, for a question: dropping one could change what a command seems to do.
inline std::string spelled_out(const std::string& text) {
    if (printable(text) == text) return text;
    return ma::Json(text).dump(-1, ' ', true, ma::Json::error_handler_t::replace);
}

inline void note(const std::string& line) { std::cerr << printable(line) + '\n'; }

[[noreturn]] inline void quit(int status, const std::string& message) {
    note("mini-agent: " + message);
    std::exit(status);
}

// The first lines of `text`, each cut to a screen's width and set off by `indent`.
inline std::string excerpt(const std::string& text, int lines, const std::string& indent) {
    std::istringstream in(text);
    std::string shown;
    for (std::string line; std::getline(in, line);) {
        if (line.empty()) continue;
        if (lines-- == 0) return shown + " ...";
        std::size_t end = std::min<std::size_t>(line.size(), 160);
        while (end > 0 && (line[end] & 0xC0) == 0x80) --end;
        shown += indent + line.substr(0, end) + (end < line.size() ? "..." : "");
    }
    return shown;
}

inline std::string as_text(const ma::Json& value) {
    return value.is_string() ? value.get<std::string>()
                             : value.dump(-1, ' ', false, ma::Json::error_handler_t::replace);
}

inline bool is_blank(const std::string& text) {
    return text.find_first_not_of(" \t\r\n") == std::string::npos;
}
