// Parsing, reading and writing JSON without ever making nlohmann/json throw: in a program that has files
// built with -fno-exceptions, the linker may pick their copy of it, which aborts instead.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/config.hpp"

namespace mini_agent::detail {

inline constexpr std::size_t max_json_depth = 200;

// Nothing if `text` is not JSON. Mends invalid UTF-8 and lone surrogates. Fails if it nests too deeply.
std::optional<Json> parse_json(std::string_view text, std::size_t max_depth = max_json_depth);

// The same, but null if `text` is not JSON or nests too deeply.
Json parse_json_or_null(std::string_view text, std::size_t max_depth = max_json_depth);

// Whether all that is wrong with `text` is that it ends too soon.
bool is_unfinished_json(std::string_view text, std::size_t max_depth);

// Whether `text` is exactly one valid JSON string. If so, `value` gets it; if not, it is spoilt.
bool parse_json_string(std::string_view text, std::string& value);

// Compact, with invalid UTF-8 replaced.
std::string dump_json(const Json& json);
void append_json(std::string& out, const Json& json);

// About the size of dump_json(json), without building it.
std::size_t json_size(const Json& json);

bool nests_deeper(const Json& json, std::size_t levels);

// The value under `key`; null if there is none, or `json` is no object.
const Json& member(const Json& json, std::string_view key);
// The string under `key`, else "".
std::string_view string_at(const Json& json, std::string_view key);
// The number, or the number under `key`, else `otherwise`. It is bounded, so that no sum of such overflows.
std::int64_t count_in(const Json& number, std::int64_t otherwise = 0);
std::int64_t count_at(const Json& json, std::string_view key, std::int64_t otherwise = 0);
// As member() and string_at(), but the value is moved out, which leaves null.
Json take(Json& json, std::string_view key);
std::string take_string(Json& json, std::string_view key);

// Takes keys and values in turn.
struct ObjectMaker {
    void add(const char* key_or_value);
    void add(Json value);
    void add(std::nullptr_t) = delete;

    Json::object_t object;
    const char* key = nullptr;
};

// An object from keys and values in turn. Unlike an initializer list, this copies no value as it grows.
template <class... Members>
Json make_object(Members&&... members) {
    ObjectMaker maker;
    maker.object.reserve(sizeof...(members) / 2 + 1);
    (maker.add(std::forward<Members>(members)), ...);
    return std::move(maker.object);
}

}  // namespace mini_agent::detail
