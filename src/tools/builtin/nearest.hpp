// Helping a model whose old_text is not in the file.
#pragma once

#include <deque>

#include "core/text.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

// The lines of `content` that share most triples of bytes with `wanted`, white space aside. They are found in
// one pass, and are empty unless they have a third of the triples.
static std::string_view nearest_lines(std::string_view content, std::string_view wanted,
                                      const CancelToken& cancel) {
    const auto for_each_triple = [&](std::string_view text, auto take) {
        std::uint32_t recent = 0;
        for (std::size_t at = 0; at < text.size(); ++at) {
            if (at % 65536 == 0) fail_if_cancelled(cancel);
            if (text[at] == ' ' || is_control(text[at])) continue;
            recent = (recent << 8 | static_cast<unsigned char>(text[at])) & 0xFFFFFF;
            if (recent > 0xFFFF) take(recent * 0x9E3779B1U >> 14, at);
        }
    };
    std::vector<int> lacking(std::size_t{1} << 18);  // by hash, how many more the window should have
    std::size_t triples = 0;
    for_each_triple(wanted, [&](std::uint32_t hash, std::size_t /*at*/) {
        ++lacking[hash];
        ++triples;
    });

    struct Triple {
        std::uint32_t hash;
        std::size_t at;
    };
    std::deque<Triple> window;
    std::size_t shared = 0;  // between the window and `wanted`
    // The best window so far.
    std::size_t most_shared = 0;
    std::size_t begin = 0;
    std::size_t end = 0;
    // It may be longer than `wanted`, as a model more often leaves text out than makes it up.
    const auto may_shrink = [&] { return window.size() > 2 * triples || lacking[window.front().hash] < 0; };
    for_each_triple(content, [&](std::uint32_t hash, std::size_t at) {
        if (lacking[hash] > 0) ++shared;
        --lacking[hash];
        window.push_back({hash, at});
        while (!window.empty() && may_shrink()) {
            const std::uint32_t leaving = window.front().hash;
            window.pop_front();
            ++lacking[leaving];
            if (lacking[leaving] > 0) --shared;
        }
        if (shared <= most_shared) return;
        most_shared = shared;
        begin = window.front().at;
        end = at;
    });
    if (most_shared == 0 || 3 * most_shared < triples) return {};
    begin = content.rfind('\n', begin) + 1;
    return content.substr(begin, content.find_first_of("\r\n", end) - begin);
}

// Shows where the two part ways, with escapes, so that a tab or a character that looks like another stands
// out.
static std::string first_difference(std::string_view real, std::string_view wanted) {
    std::size_t same = 0;
    for (std::size_t step = 4096; step > 0; step /= 2) {
        if (same + step <= wanted.size() && contains(real, wanted.substr(0, same + step))) same += step;
    }
    // A few characters can be found anywhere, so they say nothing of the place.
    const std::size_t from = same < 8 ? 0 : first_bytes(wanted, same - 8).size();
    const auto shown = [](std::string_view text) {
        return Json(mend_utf8(std::string(first_chars(text, 32)))).dump(-1, ' ', true);
    };
    return concat("The file has ",
                  shown(real.substr(same < 8 ? 0 : real.find(wanted.substr(0, same)) + from)),
                  " where old_text has ", shown(wanted.substr(from)), ".");
}

// Sentences on the part of `content` that is most like `wanted`: its line, how it differs, and its text.
inline std::string describe_nearest(std::string_view content, std::string_view wanted,
                                    const CancelToken& cancel) {
    const std::string_view lines = nearest_lines(content, wanted, cancel);
    if (lines.empty()) return "Nothing in the file is close to it, so read the file again.";
    const std::size_t line =
        1 + count_newlines({content.data(), static_cast<std::size_t>(lines.data() - content.data())});
    const std::string exact = shorten(replace_all(lines, "\r\n", "\n"), 8192);
    return concat("The nearest match is at line ", line, ". ",
                  first_difference(exact, replace_all(wanted, "\r\n", "\n")), " Its exact text is:\n",
                  mend_utf8(exact));
}

}  // namespace mini_agent::detail
