// What a host says about a call, in a callback or after a pause.
#pragma once

#include "input.hpp"

namespace binding {

struct Answer {
    std::string kind;             // the member that it has: "output", "allow", "deny" or "defer"
    ma::ToolResult result{};      // of "output" and "defer"
    std::optional<Json> input{};  // of "allow"
    std::string reason{};         // of "deny"
};

inline std::vector<ma::ImageBlock> read_images(Fields& fields) {
    std::vector<Json> list;
    fields.read("images", list);
    std::vector<ma::ImageBlock> images;
    for (Json& item : list) {
        Fields image(std::move(item), "answer.images[]");
        ma::ImageBlock& block = images.emplace_back();
        image.read("media_type", block.media_type);
        image.read("data", block.data);
        image.refuse_others();
    }
    return images;
}

// "allow": false is refused, as a host that writes it must not be taken to allow.
inline bool read_true(Fields& fields, const std::string& key) {
    bool value = false;
    const bool is_given = fields.read(key, value);
    if (is_given && !value) reject("`answer." + key + "` must be true", "to turn a call down, use \"deny\"");
    return is_given;
}

inline Answer read_answer(const char* json) {
    Json given = json_from(json, "json");
    const bool is_ambiguous =
        given.count("output") + given.count("deny") + given.count("defer") + given.count("allow") > 1;
    if (is_ambiguous) reject("An answer can have only one of the members output, allow, deny and defer");
    Fields fields(std::move(given), "answer");
    Answer answer;
    if (fields.read("output", answer.result.output)) {
        answer.kind = "output";
        fields.read("is_error", answer.result.is_error);
        fields.read("stop", answer.result.stop);
        fields.read("details", answer.result.details);
        answer.result.images = read_images(fields);
    } else if (fields.read("deny", answer.reason)) {
        answer.kind = "deny";
    } else if (read_true(fields, "defer")) {
        answer.kind = "defer";
        answer.result.is_deferred = true;
        fields.read("details", answer.result.details);
    } else if (read_true(fields, "allow")) {
        answer.kind = "allow";
        fields.read("input", answer.input);
    }
    fields.refuse_others();
    return answer;
}

inline void require_kind(const Answer& answer, const Strings& kinds) {
    if (is_among(kinds, answer.kind)) return;
    reject("Here the answer needs one of these members: " + listed(kinds));
}

inline void decide(ma::Agent& agent, const std::string& id, Answer answer) {
    require_kind(answer, {"allow", "deny", "output"});
    if (answer.input) reject("A call that waits cannot be allowed with another input");
    if (answer.kind == "allow") return value_of(agent.allow(id));
    if (answer.kind == "deny") return value_of(agent.deny(id, answer.reason));
    value_of(agent.answer(id, std::move(answer.result)));
}

}  // namespace binding
