// Passing on a provider's events, with the text of each delta in whole characters. Our own provider sees to
// that, but a host's may pass on bytes as they come.
#pragma once

#include "agent/run.hpp"

namespace mini_agent::detail {

class WholeDeltas {
public:
    explicit WholeDeltas(Run& run) : run_(run) {}

    void tell(const Event& event) {
        if (const auto* text = event.get_if<TextDelta>()) return tell_delta(event, *text, held_text_);
        if (const auto* thinking = event.get_if<ThinkingDelta>())
            return tell_delta(event, *thinking, held_thinking_);
        if (event.get_if<Retry>()) {
            held_text_.clear();
            held_thinking_.clear();
        }
        run_.tell(event);
    }

    // At the end of the reply, the start of a character becomes U+FFFD.
    void finish() {
        if (!held_thinking_.empty()) run_.tell(ThinkingDelta{mend_utf8(held_thinking_)});
        if (!held_text_.empty()) run_.tell(TextDelta{mend_utf8(held_text_)});
    }

private:
    template <class Delta>
    void tell_delta(const Event& event, const Delta& delta, std::string& held) {
        if (held.empty() && unfinished_bytes(delta.text) == 0) return run_.tell(event);
        std::string text = held + delta.text;
        const std::size_t whole = text.size() - unfinished_bytes(text);
        held = text.substr(whole);
        text.resize(whole);
        if (!text.empty()) run_.tell(Delta{mend_utf8(std::move(text))});
    }

    Run& run_;
    // The start of a character whose end has not come yet.
    std::string held_text_;
    std::string held_thinking_;
};

}  // namespace mini_agent::detail
