// How a Block or an Event holds its value and knows its type, without RTTI.
#pragma once

#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace mini_agent::detail {

// All types share one kind of owner. A make_shared() for each would be compiled in every file of a host.
std::shared_ptr<const void> own(const void* value, void (*destroy)(const void*));
template <class T>
std::shared_ptr<const void> share(std::remove_reference_t<T>&& value) {
    return own(new T(std::move(value)),
               [](const void* held) { std::default_delete<const T>()(static_cast<const T*>(held)); });
}

struct Kind {
    std::string_view name;
    // The part of a value that has the library's type with this index, or null if it has no such base.
    const void* (*part)(const void* value, std::size_t index);
};

template <class... Ours>
struct Kinds {
    template <class T, class Base>
    using BaseOrSelf = std::conditional_t<std::is_convertible_v<const T*, const Base*>, Base, T>;

    template <class T>
    static const void* part(const void* value, std::size_t index) {
        const bool is_base[] = {std::is_convertible_v<const T*, const Ours*>..., false};
        const void* parts[] = {static_cast<const BaseOrSelf<T, Ours>*>(static_cast<const T*>(value))...};
        return is_base[index] ? parts[index] : nullptr;
    }

    // The value as a T, whose own kind is `wanted`, or null. Our types also go by name, as an address differs
    // between shared libraries. A host's go by address alone, as the name may be one of ours.
    template <class T>
    static const T* get_if(const void* value, const Kind& kind, const Kind& wanted) {
        if (&kind == &wanted) return static_cast<const T*>(value);
        if (kind.name != wanted.name) return nullptr;
        return static_cast<const T*>(kind.part(value, index_of<T>()));
    }

    // For a host's type, it is the one past the last.
    template <class T>
    static constexpr std::size_t index_of() {
        const bool is_it[] = {std::is_same_v<Ours, T>..., true};
        std::size_t index = 0;
        while (!is_it[index]) ++index;
        return index;
    }
};

}  // namespace mini_agent::detail
