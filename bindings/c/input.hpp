// Reading what the host passes. Each fault is thrown as a Failure that names the argument.
#pragma once

#include <algorithm>
#include <cmath>

#include "mini_agent.hpp"

namespace binding {

namespace ma = mini_agent;
using ma::Json;
using Strings = std::vector<std::string>;

struct Failure : std::exception {
    explicit Failure(ma::Error cause) : error(std::move(cause)) {}
    const char* what() const noexcept override { return error.message.c_str(); }

    ma::Error error;
};

[[noreturn]] inline void reject(std::string message, std::string hint = "") {
    throw Failure({ma::ErrorKind::invalid_argument, std::move(message), 0, "", "", std::move(hint)});
}

template <class T>
T value_of(ma::Result<T> result) {  // NOLINT(performance-unnecessary-value-param): moved, unless void
    if (!result) throw Failure(result.error());
    if constexpr (!std::is_void_v<T>) return std::move(*result);
}

inline bool is_among(const Strings& words, const std::string& word) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

inline std::string listed(const Strings& words) {
    std::string list;
    for (const std::string& word : words) list += (list.empty() ? "" : ", ") + word;
    return list;
}

template <class T>
T& required(T* pointer, const char* name) {
    if (!pointer) reject(std::string("The argument `") + name + "` is NULL");
    return *pointer;
}

inline std::string text_from(const char* text, const char* name) {
    Json value = &required(text, name);
    try {
        (void)value.dump();
    } catch (const Json::type_error& error) {
        const std::string said = error.what();
        const std::string place = said.substr(said.find("] ") + 2);
        reject(std::string("The argument `") + name + "` is not UTF-8: " + place);
    }
    return std::move(value.get_ref<std::string&>());
}

// The parser's own message is not passed on, as it quotes the text, which may hold a key.
inline std::string place_of_syntax_error(const std::string& text) {
    try {
        const Json nothing = Json::parse(text, [](int, Json::parse_event_t, Json&) { return false; });
    } catch (const Json::parse_error& error) {
        return " (at byte " + std::to_string(error.byte) + ")";
    } catch (const Json::out_of_range&) {
        return " (a number is too large)";
    }
    return "";
}

inline Json json_from(const char* json, const char* name) {
    const std::string text = text_from(json, name);
    ma::Result<Json> parsed = ma::parse_json(text);
    if (parsed) return std::move(*parsed);
    reject(std::string("The argument `") + name + "` cannot be read: " + parsed.error().message +
           place_of_syntax_error(text));
}

// Reads the members of a JSON object into variables, and refuses the members that nobody has asked for.
class Fields {
public:
    // `name` is what messages call the object.
    Fields(Json object, std::string name) : object_(std::move(object)), name_(std::move(name)) {
        if (!object_.is_object()) reject("`" + name_ + "` must be a JSON object");
    }

    // Leaves the variable alone, and returns false, if the member is missing or null.
    template <class T>
    bool read(const std::string& key, T& variable) {
        known_.push_back(key);
        const auto found = object_.find(key);
        if (found == object_.end() || found->is_null()) return false;
        convert(std::move(*found), variable, name_ + "." + key);
        ++read_count_;
        last_read_ = key;
        return true;
    }

    // The members of an object in this one. There are none if it is missing.
    Fields inside(const std::string& key) {
        Json object = Json::object();
        read(key, object);
        return {std::move(object), name_ + "." + key};
    }

    std::size_t read_count() const { return read_count_; }
    const std::string& last_read() const { return last_read_; }

    void refuse_others() const {
        for (const auto& member : object_.items()) {
            if (is_among(known_, member.key())) continue;
            reject("`" + name_ + "." + member.key() + "` is unknown", "use one of " + listed(known_));
        }
    }

private:
    static void expect(bool is_so, const std::string& name, const std::string& what) {
        if (!is_so) reject("`" + name + "` must be " + what);
    }

    static void convert(Json&& value, Json& variable, const std::string& /*name*/) {
        variable = std::move(value);
    }

    static void convert(Json&& value, bool& variable, const std::string& name) {
        expect(value.is_boolean(), name, "true or false");
        variable = value.get<bool>();
    }

    static void convert(Json&& value, std::string& variable, const std::string& name) {
        expect(value.is_string(), name, "a string");
        variable = std::move(value.get_ref<std::string&>());
    }

    static void convert(Json&& value, ma::Path& variable, const std::string& name) {
        std::string text;
        convert(std::move(value), text, name);
        expect(text.find('\0') == std::string::npos, name, "a path without a NUL");
        variable = text;
    }

    static void convert(Json&& value, std::chrono::milliseconds& variable, const std::string& name) {
        const double seconds = value.is_number() ? value.get<double>() : -1;
        expect(seconds >= 0 && seconds <= 1e9, name, "a number of seconds from 0 to 1000000000");
        // It is rounded up, as 0 means no limit.
        variable = std::chrono::milliseconds(static_cast<std::int64_t>(std::ceil(seconds * 1000)));
    }

    template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
    static void convert(Json&& value, T& variable, const std::string& name) {
        constexpr auto most = static_cast<std::uint64_t>(std::numeric_limits<T>::max());
        const bool fits = value.is_number_unsigned() && value.get<std::uint64_t>() <= most;
        expect(fits, name, "a whole number from 0 to " + std::to_string(most));
        variable = value.get<T>();
    }

    template <class T>
    static void convert(Json&& value, std::optional<T>& variable, const std::string& name) {
        convert(std::move(value), variable.emplace(), name);
    }

    template <class T>
    static void convert(Json&& value, std::vector<T>& variable, const std::string& name) {
        expect(value.is_array(), name, "a list");
        variable.resize(value.size());
        for (std::size_t i = 0; i < value.size(); ++i)
            convert(std::move(value[i]), variable[i], name + "[" + std::to_string(i) + "]");
    }

    static void convert(Json&& value, ma::Headers& variable, const std::string& name) {
        expect(value.is_object(), name, "an object of strings");
        for (auto it = value.begin(); it != value.end(); ++it)
            convert(std::move(*it), variable[it.key()], name + "." + it.key());
    }

    Json object_;
    std::string name_;
    Strings known_;
    std::size_t read_count_ = 0;
    std::string last_read_;
};

// For an argument that may be NULL.
inline Fields request_from(const char* request) {
    return {request ? json_from(request, "request") : Json::object(), "request"};
}

}  // namespace binding
