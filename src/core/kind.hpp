// How a Block or an Event knows the type of its value, without RTTI.
#pragma once

#include <string_view>
#include <type_traits>

namespace mini_agent::detail {

struct Kind {
    std::string_view name;
    // The part of a value that has the library's type with this index, or null if it has no such base.
    const void* (*part)(const void* value, std::size_t index);
};

template <class... Ours>
struct Kinds {
    template <class T, class Base>
    static const void* as(const void* value) {
        if constexpr (std::is_convertible_v<const T*, const Base*>)
            return static_cast<const Base*>(static_cast<const T*>(value));
        return nullptr;
    }

    template <class T>
    static const void* part(const void* value, std::size_t index) {
        const void* parts[] = {as<T, Ours>(value)..., nullptr};
        return parts[index];
    }

    // The value as a T, whose own kind is `wanted`, or null. Our types also go by name, as an address differs
    // between shared libraries. A host's go by address alone, as the name may be one of ours.
    template <class T>
    static const T* get_if(const void* value, const Kind& kind, const Kind& wanted) {
        if (&kind == &wanted) return static_cast<const T*>(value);
        std::size_t index = 0;
        (void)((std::is_same_v<Ours, T> || (++index, false)) || ...);
        return kind.name == wanted.name ? static_cast<const T*>(kind.part(value, index)) : nullptr;
    }
};

}  // namespace mini_agent::detail
