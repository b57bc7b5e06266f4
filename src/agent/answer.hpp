// A typed answer. It is asked for in words: that works on any server, and a tool or an output format would
// change the request's start, which the prompt cache and thinking signatures depend on.
#pragma once

#include "core/failure.hpp"
#include "core/json.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "tools/params.hpp"
#include "tools/validate.hpp"

namespace mini_agent::detail {

// The JSON that ends a reply, apart from a closing fence or punctuation. JSON before other words may be only
// quoted. A value that is no object or array must have its line to itself.
static Json final_json(std::string_view text) {
    text = text.substr(0, text.find_last_not_of(" \t\r\n`~*.,!;)") + 1);
    if (!ends_with(text, "}") && !ends_with(text, "]")) {
        text.remove_prefix(text.rfind('\n') + 1);
        return parse_json_or_null(text.substr(std::min(text.find_first_not_of("`*"), text.size())));
    }
    // The last value inside a larger one that lacks its end is not the answer.
    if (is_unfinished_json(text.substr(std::min(text.find('{'), text.size() - 1)), max_json_depth))
        return nullptr;
    std::size_t at = text.size();
    for (int depth = 0, in_string = 0; at > 0 && (depth > 0 || at == text.size());) {
        const char c = text[--at];
        const bool is_quote = c == '"' && (at - (text.substr(0, at).find_last_not_of('\\') + 1)) % 2 == 0;
        if (is_quote) in_string ^= 1;
        if (!in_string) depth += (c == '}' || c == ']') - (c == '{' || c == '[');
    }
    return parse_json_or_null(text.substr(at));
}

class AnswerCheck {
public:
    explicit AnswerCheck(Schemas schemas) : schemas_(std::move(schemas)) {}

    // What follows the user's prompt.
    std::string instructions() const {
        return "When you are done, reply with nothing but one JSON value that fits this schema:\n" +
               dump_json(schemas_.shown);
    }

    const Strings& warnings() const { return schemas_.warnings; }

    // Nothing if the reply is a valid answer; otherwise what to tell the model. Fails on the third bad reply.
    std::optional<std::string> complain_about(const Message& reply) {
        const std::string text = reply.text();
        const std::string_view type = string_at(schemas_.shown, "type");
        Json json = final_json(text);
        // It may lack its quotes.
        if (type == "string" && !json.is_string() && !is_blank(text)) json = std::string(trim(text));
        std::string faults = json.is_null() ? "\n- it is not valid JSON, or has words after the JSON" : "";
        if (faults.empty()) {
            for (const std::string& fault : validate_input(schemas_.checked, json)) faults += "\n" + fault;
        }
        answer_.reset();
        if (faults.empty()) {
            answer_.emplace(std::move(json));
            return std::nullopt;
        }
        if (++bad_replies_ == 3)
            fail(ErrorKind::bad_reply, "The model gave no valid answer in three replies: ", one_line(faults));
        return concat("That reply cannot be used:", faults, "\n\n", instructions());
    }

    // That of the newest reply, if it was valid.
    const std::optional<Json>& answer() const { return answer_; }

private:
    Schemas schemas_;
    std::optional<Json> answer_;
    int bad_replies_ = 0;
};

}  // namespace mini_agent::detail
