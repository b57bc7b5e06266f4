// Algorithms on a whole container, as C++20 has them.
#pragma once

#include <algorithm>

namespace mini_agent::detail {

template <class Range, class Test>
bool any_of(const Range& range, const Test& test) {
    return std::any_of(range.begin(), range.end(), test);
}

template <class Range, class Test>
bool all_of(const Range& range, const Test& test) {
    return std::all_of(range.begin(), range.end(), test);
}

template <class Range, class Test>
void remove_where(Range& range, const Test& test) {
    range.erase(std::remove_if(range.begin(), range.end(), test), range.end());
}

}  // namespace mini_agent::detail
