// A typed answer. It is asked for in words: that works on any server, and a tool or an output format would
// change the request's start, which the prompt cache and thinking signatures depend on.
#pragma once

#include "agent/agent.hpp"
#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "os/wait.hpp"
#include "tools/params.hpp"
#include "tools/validate.hpp"

namespace mini_agent::detail {

static bool is_escaped(std::string_view text, std::size_t at) {
    const std::size_t backslashes = at - (text.substr(0, at).find_last_not_of('\\') + 1);
    return backslashes % 2 == 1;
}

// Where the object or array begins that ends `text`; 0 if its brackets do not match.
static std::size_t start_of_last_container(std::string_view text) {
    int depth = 0;
    bool is_in_string = false;
    for (std::size_t at = text.size() - 1; at > 0; --at) {
        const char c = text[at];
        if (c == '"' && !is_escaped(text, at)) is_in_string = !is_in_string;
        if (is_in_string) continue;
        if (c == '}' || c == ']') ++depth;
        if (c == '{' || c == '[') --depth;
        if (depth == 0) return at;
    }
    return 0;
}

// The answer in a reply, if any. It ends the reply, apart from a closing fence or punctuation, and begins a
// line of its own. Any other JSON may be a quote, or a part of a sentence such as "argv[2]".
static std::optional<Json> final_json(std::string_view text) {
    constexpr const char* marks_before = " \t`*";
    constexpr const char* marks_after = " \t\r\n`~*.,!;)";
    text = text.substr(0, text.find_last_not_of(marks_after) + 1);
    if (text.empty()) return std::nullopt;

    std::size_t start = text.size();
    if (ends_with(text, "}") || ends_with(text, "]")) {
        // The last value inside a larger one that lacks its end is not the answer.
        const std::size_t first_object = text.find('{');
        if (first_object != npos && is_unfinished_json(text.substr(first_object), max_json_depth))
            return std::nullopt;
        start = start_of_last_container(text);
    }
    const std::size_t line_start = text.substr(0, start).rfind('\n') + 1;
    const std::string_view written = text.substr(text.find_first_not_of(marks_before, line_start));
    Json json = parse_json_or_null(written);
    if (json.is_null() && written != "null") return std::nullopt;
    return json;
}

class AnswerCheck {
public:
    explicit AnswerCheck(Schemas schemas) : schemas_(std::move(schemas)) {}
    explicit AnswerCheck(AnswerSchema wanted)
        : schemas_{wanted.schema, std::move(wanted.schema), {}}, hosts_check_(std::move(wanted.check)) {}

    // Fails if an answer could pass that does not fit the schema.
    void require_checkable_schema() const {
        if (!schemas_.checked.is_object()) reject("The answer's schema must be a JSON object");
        const std::string keyword = hosts_check_ ? "" : unchecked_keyword(schemas_.checked);
        if (keyword.empty()) return;
        fail_with_hint(ErrorKind::invalid_argument,
                       concat("The answer's schema has \"", keyword, "\", which the library does not check"),
                       "leave it out, or add a check of your own for the answer");
    }

    // What follows the user's prompt.
    std::string instructions() const {
        return "When you are done, reply with nothing but one JSON value that fits this schema:\n" +
               dump_json(schemas_.shown);
    }

    const Strings& warnings() const { return schemas_.warnings; }

    // Nothing if the reply is a valid answer; otherwise what to tell the model. Fails on the third bad reply.
    std::optional<std::string> complain_about(const Message& reply, const CancelToken& cancel) {
        const std::string text = reply.text();
        const std::string_view type = string_at(schemas_.shown, "type");
        std::optional<Json> json = final_json(text);
        const bool lacks_quotes = type == "string" && !(json && json->is_string()) && !is_blank(text);
        if (lacks_quotes) json.emplace(std::string(trim(text)));
        const std::string faults =
            json ? faults_of(*json, cancel)
                 : "\n- it is not valid JSON, or has words after the JSON or on its first line";
        answer_.reset();
        if (faults.empty()) {
            answer_.emplace(std::move(*json));
            return std::nullopt;
        }
        if (++bad_replies_ == 3)
            fail(ErrorKind::bad_reply, "The model gave no valid answer in three replies: ", one_line(faults));
        return concat("That reply cannot be used:", faults, "\n\n", instructions());
    }

    // That of the newest reply, if it was valid.
    const std::optional<Json>& answer() const { return answer_; }

private:
    // Each after a newline. It converts values such as "2" to their types.
    std::string faults_of(Json& json, const CancelToken& cancel) const {
        std::string faults;
        for (const std::string& fault : validate_input(schemas_.checked, json)) faults += "\n" + fault;
        if (!faults.empty() || !hosts_check_) return faults;
        const std::string objection = hosts_check_(json, cancel);
        fail_if_cancelled(cancel);
        return objection.empty() ? "" : "\n" + mend_utf8(objection);
    }

    Schemas schemas_;
    decltype(AnswerSchema::check) hosts_check_;
    std::optional<Json> answer_;
    int bad_replies_ = 0;
};

}  // namespace mini_agent::detail
