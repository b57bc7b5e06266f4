// How a Block or an Event knows the type of its value, without RTTI.
#pragma once

#include <string_view>
#include <type_traits>

namespace mini_agent::detail {

struct Kind {
    std::string_view name;
    bool is_ours;  // the type is one of the library's, or derived from one
};

template <class... Ours>
struct Kinds {
    template <class T>
    static constexpr bool has_base_of = (std::is_base_of_v<Ours, T> || ...);

    // Whether a value of this kind is a T, whose own kind is `wanted`. Our types go by name, as an address
    // differs between shared libraries. A host's go by address, as the name may be one of ours.
    template <class T>
    static bool holds(const Kind& kind, const Kind& wanted) {
        constexpr bool wants_ours = (std::is_same_v<Ours, std::remove_const_t<T>> || ...);
        return wants_ours ? kind.is_ours && kind.name == wanted.name : &kind == &wanted;
    }
};

}  // namespace mini_agent::detail
