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

// The JSON in a reply, though the model may have put it in a code fence or between sentences.
static Json json_in(std::string_view text, bool wants_array) {
    std::vector<std::string_view> candidates = {text};
    if (const std::size_t close = text.rfind("```"); close != std::string_view::npos) {
        const std::size_t open = text.substr(0, close).rfind("```");
        const std::size_t body =
            open == std::string_view::npos ? close : std::min(text.find('\n', open), close);
        candidates.push_back(text.substr(body, close - body));
    }
    const std::size_t first = text.find(wants_array ? '[' : '{');
    const std::size_t last = text.rfind(wants_array ? ']' : '}');
    if (first < last && last != std::string_view::npos)
        candidates.push_back(text.substr(first, last - first + 1));
    for (const std::string_view candidate : candidates) {
        if (Json json = parse_json_or_null(candidate); !json.is_null()) return json;
    }
    return nullptr;
}

class AnswerCheck {
public:
    explicit AnswerCheck(Schemas schemas) : schemas_(std::move(schemas)) {}

    // What follows the user's prompt.
    std::string instructions() const {
        return "When you are done, reply with nothing but one JSON value that fits this schema:\n" +
               dump_json(schemas_.shown);
    }

    const std::vector<std::string>& warnings() const { return schemas_.warnings; }

    // Nothing if the reply is a valid answer; otherwise what to tell the model. Fails on the third bad reply.
    std::optional<std::string> complain_about(const Message& reply) {
        const std::string text = reply.text();
        const std::string_view type = string_at(schemas_.shown, "type");
        Json json = json_in(text, type == "array");
        if (type == "string" && !json.is_string() && !is_blank(text))
            json = std::string(trim(text));  // it lacks its quotes
        std::string faults = json.is_null() ? "\n- it is not valid JSON" : "";
        if (faults.empty()) {
            for (const std::string& fault : validate_input(schemas_.checked, json)) faults += "\n" + fault;
        }
        answer_.reset();
        if (faults.empty()) {
            answer_.emplace(std::move(json));
            return std::nullopt;
        }
        if (++bad_replies_ == 3)
            fail(ErrorKind::bad_reply,
                 "The model gave no valid answer in three replies: " + one_line(faults));
        return "That reply cannot be used:" + faults + "\n\n" + instructions();
    }

    // That of the newest reply, if it was valid.
    const std::optional<Json>& answer() const { return answer_; }

private:
    Schemas schemas_;
    std::optional<Json> answer_;
    int bad_replies_ = 0;
};

}  // namespace mini_agent::detail
