// Finding the text that an edit replaces.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/text.hpp"
#include "os/cancel.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

// For each start of `text`, the length of the longest shorter start that it also ends with.
static std::vector<std::size_t> borders_of(std::string_view text) {
    std::vector<std::size_t> borders(text.size() + 1);
    std::size_t length = 0;
    for (std::size_t end = 2; end <= text.size(); ++end) {
        while (length > 0 && text[length] != text[end - 1]) length = borders[length];
        if (text[length] == text[end - 1]) ++length;
        borders[end] = length;
    }
    return borders;
}

// Finds one text in another, in linear time. Line endings match each other, unless all of those in `wanted`
// are CRLF.
class Matcher {
public:
    // `wanted` is not empty, and `content` must outlive this.
    Matcher(std::string_view content, std::string_view wanted)
        : content_(content),
          fold_(contains(replace_all(wanted, "\r\n", ""), "\n")),
          wanted_(fold_ ? replace_all(wanted, "\r\n", "\n") : std::string(wanted)) {}

    enum class Overlaps { count, skip };

    // Passes on where each match ends, from the first to the last.
    // Knuth-Morris-Pratt. The standard library's searches are quadratic on repeats, and cannot be aborted.
    void find_all(Overlaps overlaps, const CancelToken& cancel,
                  const std::function<void(std::size_t end)>& take) const {
        const std::vector<std::size_t> borders = borders_of(wanted_);
        std::size_t length = 0;  // of the start of `wanted_` that has matched
        for (std::size_t at = 0; at < content_.size(); ++at) {
            if (at % (std::size_t{1} << 18) == 0) fail_if_cancelled(cancel);
            if (is_folded(at)) continue;
            while (length > 0 && wanted_[length] != content_[at]) length = borders[length];
            if (wanted_[length] == content_[at]) ++length;
            if (length < wanted_.size()) continue;
            take(at + 1);
            length = overlaps == Overlaps::count ? borders[length] : 0;
        }
    }

    std::size_t begin_of(std::size_t end) const {
        for (std::size_t left = wanted_.size(); left > 0; --left) {
            --end;
            if (end > 0 && is_folded(end - 1)) --end;
        }
        return end;
    }

private:
    bool is_folded(std::size_t at) const {
        return fold_ && content_[at] == '\r' && content_.substr(at + 1, 1) == "\n";
    }

    std::string_view content_;
    bool fold_;  // whether the CR of a CRLF is passed over
    std::string wanted_;
};

}  // namespace mini_agent::detail
