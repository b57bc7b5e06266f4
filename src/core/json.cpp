#include "core/json.hpp"

#include <cstring>
#include <map>

#include "core/failure.hpp"
#include "core/message.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// Whether a string in JSON may hold this byte only with a closer look.
static bool needs_care(char c) { return static_cast<signed char>(c) < 0x20 || c == '"' || c == '\\'; }

// The same for eight bytes at once. A subtraction sets the high bit of a byte that is below what it takes
// away, and a byte beyond ASCII has that bit anyway.
static bool any_needs_care(std::uint64_t bytes) {
    constexpr std::uint64_t each = 0x0101010101010101;
    const std::uint64_t controls = bytes - each * 0x20;
    const std::uint64_t quotes = (bytes ^ (each * '"')) - each;
    const std::uint64_t backslashes = (bytes ^ (each * '\\')) - each;
    return ((bytes | controls | quotes | backslashes) & (each * 0x80)) != 0;
}

// The length of the start of `text` that needs no care. Opening a session and writing a request spend much of
// their time here.
MINI_AGENT_DETAIL_HOT static std::size_t carefree_length(std::string_view text) {
    std::size_t at = 0;
    for (std::uint64_t bytes = 0; at + sizeof bytes <= text.size(); at += sizeof bytes) {
        std::memcpy(&bytes, text.data() + at, sizeof bytes);
        if (any_needs_care(bytes)) break;
    }
    while (at < text.size() && !needs_care(text[at])) ++at;
    return at;
}

// The usual bytes that have a short escape, each with the letter that stands for it.
static constexpr std::pair<char, char> escapes[] = {
    {'\n', 'n'}, {'"', '"'}, {'\\', '\\'}, {'\t', 't'}, {'\r', 'r'}};

// These two give 0 if there is no such escape.
MINI_AGENT_DETAIL_HOT static char letter_for(char wanted) {
    for (const auto& [byte, letter] : escapes) {
        if (byte == wanted) return letter;
    }
    return 0;
}

MINI_AGENT_DETAIL_HOT static char byte_for(char wanted) {
    for (const auto& [byte, letter] : escapes) {
        if (letter == wanted) return byte;
    }
    return 0;
}

// Takes a string that has only such escapes off the front of `text`. The parser goes byte by byte, which is
// most of the time to open a session, and setting it up costs more than a piece of a stream.
MINI_AGENT_DETAIL_HOT static bool pop_simple_string(std::string_view& text, std::string& value) {
    if (!starts_with(text, "\"")) return false;
    value.clear();
    for (std::string_view rest = text.substr(1);;) {
        const std::size_t plain = carefree_length(rest);
        value += rest.substr(0, plain);
        rest.remove_prefix(plain);
        if (rest.empty()) return false;
        if (rest[0] == '"') {
            text = rest.substr(1);
            return true;
        }
        const char escaped = rest[0] == '\\' && rest.size() > 1 ? byte_for(rest[1]) : '\0';
        if (escaped != 0) {
            value += escaped;
            rest.remove_prefix(2);
        } else if (const char32_t code = pop_char(rest); code >= 0x80 && code != not_a_char) {
            append_char(value, code);
        } else {
            return false;
        }
    }
}

// Null if there is none.
static Json* find_member(Json::object_t& object, std::string_view key) {
    for (auto& [name, value] : object) {
        if (name == key) return &value;
    }
    return nullptr;
}

// Without a name, so that the compiler can drop the readers of binary formats that sax_parse() brings along.
namespace {

// Builds a tree from the parser's callbacks. The parser's own builder has no depth limit, takes quadratic
// time on a wide object, and copies all values of an object each time that it grows.
class JsonBuilder {
public:
    explicit JsonBuilder(std::size_t max_depth) : max_depth_(max_depth) {
        // This is enough for an event or a line of a session.
        values_.reserve(16);
        strings_.reserve(40);
        open_.reserve(8);
    }
    Json take_root() { return std::move(values_.front().second); }

    bool null() { return add(nullptr); }
    bool boolean(bool value) { return add(value); }
    bool number_integer(std::int64_t value) { return add(value); }
    bool number_unsigned(std::uint64_t value) { return add(value); }
    bool number_float(double value, const std::string& /*text*/) { return add(value); }
    bool string(const std::string& value) { return add(next_string(value)); }
    static bool binary(const Json::binary_t& /*value*/) { return false; }
    bool parse_error(std::size_t at, const std::string& /*token*/, const std::exception& /*why*/) {
        error_at_ = at;
        return false;
    }
    bool key(const std::string& name) {
        key_ = next_string(name);
        return true;
    }
    bool start_object(std::size_t /*size*/) { return start(); }
    bool start_array(std::size_t /*size*/) { return start(); }

    bool end_object() {
        Json::object_t object;
        object.reserve(values_.size() - open_.back());
        // Of a key that is repeated, the last value counts. To search a wide object would take quadratic
        // time.
        const bool is_wide = values_.size() - open_.back() > 16;
        std::map<std::string_view, Json*> index;
        for (std::size_t i = open_.back(); i < values_.size(); ++i) {
            auto& [name, value] = values_[i];
            Json* slot = is_wide ? index[name] : find_member(object, name);
            if (!slot) slot = &object.emplace_back(std::as_const(name), Json()).second;
            if (is_wide) index[name] = slot;
            *slot = std::move(value);
        }
        return end(std::move(object));
    }

    bool end_array() {
        Json::array_t array;
        array.reserve(values_.size() - open_.back());
        for (std::size_t i = open_.back(); i < values_.size(); ++i)
            array.push_back(std::move(values_[i].second));
        return end(std::move(array));
    }

    // The bytes that the parser had taken at its error; the end of the input counts as one.
    std::size_t error_at() const { return error_at_; }
    bool too_deep() const { return open_.size() > max_depth_; }

    // Gives the text with "" for its first strings, which it keeps until the parser comes to them.
    MINI_AGENT_DETAIL_HOT std::string take_strings(std::string_view text) {
        std::string rest;
        std::string value;
        rest.reserve(256);
        value.reserve(text.size());
        for (std::size_t at = text.find('"'); at != npos; at = text.find('"')) {
            rest += text.substr(0, at);
            text.remove_prefix(at);
            if (!pop_simple_string(text, value)) break;
            strings_.push_back(value);
            rest += "\"\"";
        }
        rest += text;
        return rest;
    }

private:
    std::string next_string(const std::string& parsed) {
        if (strings_used_ == strings_.size()) return parsed;
        return std::move(strings_[strings_used_++]);
    }

    bool add(Json value) {
        values_.emplace_back(std::exchange(key_, {}), std::move(value));
        return true;
    }

    bool start() {
        add(nullptr);  // the place of the container
        open_.push_back(values_.size());
        return !too_deep();
    }

    bool end(Json container) {
        values_.resize(open_.back());
        values_.back().second = std::move(container);
        open_.pop_back();
        return true;
    }

    std::size_t max_depth_;
    std::size_t error_at_ = 0;
    std::string key_;
    Strings strings_;
    std::size_t strings_used_ = 0;
    std::vector<std::pair<std::string, Json>> values_;  // the members of all open containers
    std::vector<std::size_t> open_;                     // where each one's members begin
};

}  // namespace

static std::string mend_surrogates(std::string text) {
    for (std::size_t at = text.find('\\'); at != npos; at = text.find('\\', at + 2)) {
        const unsigned unit = escaped_unit(text, at);
        if (is_high_surrogate(unit) && is_low_surrogate(escaped_unit(text, at + 6))) {
            at += 6;
        } else if (is_high_surrogate(unit) || is_low_surrogate(unit)) {
            text.replace(at + 2, 4, "fffd");
        }
    }
    return text;
}

static bool run_parser(std::string_view text, JsonBuilder& builder) {
    // The parser takes a NUL for the end of its input, and would ignore what follows.
    return text.find('\0') == npos && Json::sax_parse(text.data(), text.data() + text.size(), &builder);
}

static std::optional<Json> parse_exactly(std::string_view text, std::size_t max_depth) {
    JsonBuilder builder(max_depth);
    if (run_parser(builder.take_strings(text), builder)) return builder.take_root();
    if (builder.too_deep()) {
        fail(ErrorKind::bad_reply, "JSON is nested more than ", max_depth, " levels deep");
    }
    return std::nullopt;
}

std::optional<Json> parse_json(std::string_view text, std::size_t max_depth) {
    if (text.empty()) return std::nullopt;  // the parser takes long over an error
    if (auto json = parse_exactly(text, max_depth)) return json;
    return parse_exactly(mend_surrogates(mend_utf8(std::string(text))), max_depth);
}

Json parse_json_or_null(std::string_view text, std::size_t max_depth) {
    try {
        return parse_json(text, max_depth).value_or(Json());
    } catch (const Failure&) {
        return nullptr;
    }
}

bool is_unfinished_json(std::string_view text, std::size_t max_depth) {
    JsonBuilder builder(max_depth);
    return !run_parser(text, builder) && builder.error_at() > text.size();
}

bool parse_json_string(std::string_view text, std::string& value) {
    if (pop_simple_string(text, value)) return text.empty();
    JsonBuilder builder(0);
    if (!run_parser(text, builder)) return false;
    Json json = builder.take_root();
    if (json.is_string()) value = std::move(json.get_ref<std::string&>());
    return json.is_string();
}

// Json::dump() takes a string byte by byte. With it, the benchmark's resume takes an eighth more CPU.
MINI_AGENT_DETAIL_HOT static void append_json_string(std::string& out, std::string_view text) {
    out += '"';
    while (true) {
        const std::size_t plain = carefree_length(text);
        out += text.substr(0, plain);
        text.remove_prefix(plain);
        if (text.empty()) break;
        const char32_t code = pop_char(text);
        if (code >= 0x80) {
            append_char(out, code == not_a_char ? 0xFFFD : code);
        } else if (const char letter = letter_for(static_cast<char>(code)); letter != 0) {
            out += '\\';
            out += letter;
        } else {
            out.append(code < 16 ? "\\u000" : "\\u001").push_back("0123456789abcdef"[code % 16]);
        }
    }
    out += '"';
}

void append_json(std::string& out, const Json& json) {
    if (json.is_string()) return append_json_string(out, json.get_ref<const std::string&>());
    if (!json.is_structured()) {
        out += json.is_discarded() ? "null" : json.dump();
        return;
    }
    out += json.is_object() ? '{' : '[';
    for (auto it = json.begin(); it != json.end(); ++it) {
        if (it != json.begin()) out += ',';
        if (json.is_object()) {
            append_json_string(out, it.key());
            out += ':';
        }
        append_json(out, *it);
    }
    out += json.is_object() ? '}' : ']';
}

std::string dump_json(const Json& json) {
    std::string text;
    append_json(text, json);
    return text;
}

std::size_t json_size(const Json& json) {
    if (json.is_string()) return json.get_ref<const std::string&>().size() + 2;
    if (!json.is_structured()) return 4;
    std::size_t size = 2;
    for (auto it = json.begin(); it != json.end(); ++it) {
        size += (json.is_object() ? it.key().size() + 4 : 1) + json_size(*it);
    }
    return size;
}

bool nests_deeper(const Json& json, std::size_t levels) {
    const auto too_deep = [&](const Json& inner) { return nests_deeper(inner, levels - 1); };
    return json.is_structured() && (levels == 0 || any_of(json, too_deep));
}

MINI_AGENT_DETAIL_HOT const Json& member(const Json& json, std::string_view key) {
    static const Json null;
    if (!json.is_object()) return null;
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
        if (name == key) return value;
    }
    return null;
}

std::string_view string_at(const Json& json, std::string_view key) {
    const Json& value = member(json, key);
    return value.is_string() ? std::string_view(value.get_ref<const std::string&>()) : "";
}

std::int64_t count_in(const Json& number, std::int64_t otherwise) {
    if (!number.is_number()) return otherwise;
    return static_cast<std::int64_t>(std::clamp(number.get<double>(), 0.0, 1e12));
}

std::int64_t count_at(const Json& json, std::string_view key, std::int64_t otherwise) {
    return count_in(member(json, key), otherwise);
}

void ObjectMaker::add(const char* key_or_value) {
    if (key) return add(Json(key_or_value));
    key = key_or_value;
}

void ObjectMaker::add(Json value) { object.emplace_back(std::exchange(key, nullptr), std::move(value)); }

Json take(Json& json, std::string_view key) {
    Json* found = json.is_object() ? find_member(json.get_ref<Json::object_t&>(), key) : nullptr;
    return found ? std::move(*found) : Json();
}

std::string take_string(Json& json, std::string_view key) {
    Json value = take(json, key);
    return value.is_string() ? std::move(value.get_ref<std::string&>()) : "";
}

}  // namespace mini_agent::detail

namespace mini_agent {

Result<Json> parse_json(std::string_view text) {
    Result<std::optional<Json>> json = detail::guarded([&] { return detail::parse_json(text); });
    if (json && *json) return std::move(**json);
    return Error{ErrorKind::invalid_argument, json ? "The text is not JSON" : json.error().message};
}

}  // namespace mini_agent
