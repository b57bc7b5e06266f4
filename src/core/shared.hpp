#pragma once

#include <memory>
#include <utility>

namespace mini_agent::detail {

// Like std::make_shared(), which saves one allocation, but compiles about 25 more functions for each type.
template <class T, class... Arguments>
std::shared_ptr<T> new_shared(Arguments&&... arguments) {
    return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...));  // NOLINT(modernize-make-shared)
}

}  // namespace mini_agent::detail
