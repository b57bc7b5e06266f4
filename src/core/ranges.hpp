// Algorithms on a whole container. Those of the standard library are unrolled, and so slow to compile.
#pragma once

#include <algorithm>

namespace mini_agent::detail {

template <class Range, class Test>
bool any_of(const Range& range, const Test& test) {
    for (const auto& item : range) {
        if (test(item)) return true;
    }
    return false;
}

template <class Range, class Test>
bool all_of(const Range& range, const Test& test) {
    return !any_of(range, [&](const auto& item) { return !test(item); });
}

template <class Range, class Test>
void remove_where(Range& range, const Test& test) {
    range.erase(std::remove_if(range.begin(), range.end(), test), range.end());
}

}  // namespace mini_agent::detail
