// A typed answer. It is asked for in words: that works on any server, and a tool or an output format would
// change the request's start, which the prompt cache and thinking signatures depend on.
#pragma once

#include "core/message.hpp"
#include "tools/params.hpp"

namespace mini_agent::detail {

class AnswerCheck {
public:
    explicit AnswerCheck(Schemas schemas) : schemas_(std::move(schemas)) {}

    // What follows the user's prompt.
    std::string instructions() const;
    const std::vector<std::string>& warnings() const { return schemas_.warnings; }

    // Nothing if the reply is a valid answer; otherwise what to tell the model. Fails on the third bad reply.
    std::optional<std::string> complain_about(const Message& reply);

    // That of the newest reply, if it was valid.
    const std::optional<Json>& answer() const { return answer_; }

private:
    Schemas schemas_;
    std::optional<Json> answer_;
    int bad_replies_ = 0;
};

}  // namespace mini_agent::detail
