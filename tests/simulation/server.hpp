// A server with rules, statuses and wordings that a seed has drawn. It is a Transport, and has no socket or
// clock.
#pragma once

#include <set>

#include "../support/server.hpp"

inline void require(bool holds, const std::string& what) {
    if (!holds) throw std::runtime_error(what);
}

struct Dice {
    std::size_t below(std::size_t count) { return random() % count; }
    bool one_in(std::size_t count) { return below(count) == 0; }
    template <class T>
    T pick(std::initializer_list<T> values) {
        return values.begin()[below(values.size())];
    }

    std::mt19937 random;
};

class SimulatedServer {
public:
    static constexpr int max_tokens = 16000;
    static constexpr const char* taboo = "TABOO";

    // How it fails for a while, whatever the request.
    enum class Mood { steady, at_random, in_turns, misconfigured, blocks_half_way };

    explicit SimulatedServer(Dice& dice) : dice_(dice) {
        for (const char* known :
             {overflow, "Could not process image", "Too many messages", "Blocked", "Send thinking back"}) {
            const int status = dice.pick({400, 400, 400, 403, 404, 422, 500, 200});
            wordings_.push_back({status, dice.pick({known, known, "E1042", "Internal error"})});
        }
        if (dice.one_in(4)) wordings_.assign(wordings_.size(), {dice.pick({400, 500}), "No"});
        // A limit on bytes, on the tokens of a minute, or on what a proxy passes on without hanging up.
        if (dice.one_in(3)) wordings_[0] = {dice.pick({413, 429, 503, 0}), "Too large"};
        wordings_.push_back({dice.pick({400, 422, 500}), "max_tokens must be at most 8192"});
    }

    // Whether it would answer a conversation of this prompt alone, with the host's max_tokens.
    bool takes_alone(const std::string& prompt, std::size_t tools) const {
        constexpr std::size_t bytes_of_a_tool = 250;
        const std::size_t size =
            prompt.size() + 750 + tools * bytes_of_a_tool + (counts_output_ ? max_tokens / 4 - 1000 : 0);
        return (window_ == 0 || size < window_) && !(has_taboo_ && has(prompt, taboo));
    }
    std::size_t window() const { return window_; }

    ma::Result<> operator()(const ma::HttpRequest& request, ma::HttpReceiver& receiver) {
        const Json body = Json::parse(request.body);
        check(body, request.body);
        const bool is_summary = !body.contains("tools") || has(request.body, "Summarise this");
        const bool is_probe = body["max_tokens"] == 16;
        if (!healthy && (!is_summary || turn.requests > 0)) ++turn.requests;
        receiver.on_connect();

        if (healthy) {
            received = body;
            return answer(receiver, Json::array({text_block("Ok")}), "end_turn", 0);
        }
        if (outage > 0) return --outage, fail(receiver);
        if (mood == Mood::misconfigured) return refuse(receiver, {400, "Invalid schema for resize_image"});
        if (mood == Mood::at_random ? dice_.one_in(2) : mood == Mood::in_turns && ++turns_ % 2 == 1)
            return refuse(receiver, {dice_.pick({400, 403, 404, 413, 429, 502, 0}), "No such model"});
        if (const std::optional<std::size_t> rule = broken_own_rule(body, request.body))
            return refuse(receiver, wordings_[*rule]);
        if (is_summary) return summarize(receiver);
        if (mood == Mood::blocks_half_way && !is_probe) {
            ++turn.paid_failures;
            return send(
                receiver, 200,
                half_a_reply() + event(error_body(dice_.pick({"invalid_request_error", "filter"}), "No")));
        }
        if (cuts_replies_ && window_ > 0 && request.body.size() + 300 > window_ && !is_probe) {
            ++turn.paid_failures;
            turn.named_an_overflow |= names_its_cuts_;
            return answer(receiver, Json::array({text_block("So")}),
                          names_its_cuts_ ? "model_context_window_exceeded" : "max_tokens",
                          request.body.size());
        }
        return answer(receiver, reply_to(body), "end_turn", request.body.size());
    }

    // Whether it takes any request that the API would. It then keeps the newest.
    bool healthy = false;
    Json received;
    std::int64_t billed = 0;  // the tokens of its whole replies
    int outage = 0;           // for this many requests
    Mood mood = Mood::steady;

    struct Tally {
        int requests = 0;  // from the first for a reply on
        int paid_failures = 0;
        bool named_an_overflow = false;
    } turn;
    std::string complaint;  // about a request that the API would refuse

private:
    static constexpr const char* overflow = "prompt is too long: 9 > 8";

    struct Wording {
        int status;  // 200: inside the stream; 0: it hangs up
        const char* text;
    };
    enum class Thinking { none, bound, without_signature, demanded };

    void check(Json body, const std::string& raw) {
        if (thinking_ == Thinking::bound && has_stale_thinking(body)) complaint = "stale thinking in " + raw;
        for (Json& message : body["messages"]) {
            for (Json& block : message["content"]) {
                if (thinking_ == Thinking::without_signature && block.contains("signature"))
                    block["signature"] = "taken";
            }
        }
        if (const std::string broken = broken_rule(body); !broken.empty()) complaint = broken + " in " + raw;
    }

    std::optional<std::size_t> broken_own_rule(const Json& body, const std::string& raw) const {
        const std::size_t output = body["max_tokens"];
        if (limits_replies_ && output > 8192) return 5;
        if (window_ > 0 && raw.size() + (counts_output_ ? output / 4 : 1000) > window_ + 1000) return 0;
        if (!has_vision_ && has(raw, R"("type":"image")")) return 1;
        if (max_messages_ > 0 && body["messages"].size() > max_messages_) return 2;
        if (has_taboo_ && has(raw, taboo)) return 3;
        for (const Json& message : body["messages"]) {
            const auto holds = [&](const char* type) {
                return std::any_of(message["content"].begin(), message["content"].end(),
                                   [&](const Json& block) { return block["type"] == type; });
            };
            if (thinking_ == Thinking::demanded && holds("tool_use") && !holds("thinking")) return 4;
        }
        return std::nullopt;
    }

    Json reply_to(const Json& body) {
        Json content = Json::array();
        if (thinking_ != Thinking::none) {
            const std::string signature = thinking_ == Thinking::bound      ? signature_after(body)
                                          : thinking_ == Thinking::demanded ? "c2ln"
                                                                            : "";
            content.push_back({{"type", "thinking"}, {"thinking", "Hm"}, {"signature", signature}});
        }
        if (!dice_.one_in(8))
            content.push_back(text_block(dice_.one_in(30) ? taboo : repeat("w", 1 + dice_.below(300))));
        for (std::size_t calls = dice_.pick<std::size_t>({0, 0, 0, 0, 1, 1, 2, dice_.one_in(8) ? 25U : 1U});
             calls > 0; --calls) {
            content.push_back(call_block(dice_.pick({"a", "b.1"}), "work", {{"number", ++calls_made_}}));
        }
        const bool may_delegate = body["tools"].size() > 1;
        if (may_delegate && dice_.one_in(4)) {
            const auto place = static_cast<std::ptrdiff_t>(dice_.one_in(2) || content.size() < 2 ? 0 : 1);
            content.insert(content.end() - place, call_block("a", "delegate", {{"task", "Help"}}));
        }
        return content;
    }

    ma::Result<> summarize(ma::HttpReceiver& receiver) {
        switch (bad_summaries_ ? dice_.below(4) : 0) {
            case 1: return answer(receiver, Json::array(), "end_turn", 0);
            case 2: return answer(receiver, Json::array({text_block("Half")}), "max_tokens", 0);
            case 3: return refuse(receiver, {400, "No summaries"});
            default:
                return answer(receiver, Json::array({text_block(repeat("s", 1 + dice_.below(900)))}),
                              "end_turn", 0);
        }
    }

    static ma::Result<> send(ma::HttpReceiver& receiver, int status, const std::string& body) {
        receiver.on_head(status, {});
        receiver.on_body(body);
        return {};
    }

    ma::Result<> answer(ma::HttpReceiver& receiver, Json content, const char* stop_reason,
                        std::size_t input) {
        billed += static_cast<std::int64_t>(input) + 3;
        const Json usage = {{"input_tokens", input}, {"output_tokens", 3}};
        return send(
            receiver, 200,
            Json{{"content", std::move(content)}, {"stop_reason", stop_reason}, {"usage", usage}}.dump());
    }

    ma::Result<> refuse(ma::HttpReceiver& receiver, const Wording& wording) {
        if (wording.status == 0) return ma::Error{ma::ErrorKind::network, "Hung up"};
        turn.named_an_overflow |= std::string_view(wording.text) == overflow;
        const Json body = error_body("some_error", wording.text);
        return send(receiver, wording.status, wording.status == 200 ? event(body) : body.dump());
    }

    ma::Result<> fail(ma::HttpReceiver& receiver) {
        if (dice_.one_in(4)) return ma::Error{ma::ErrorKind::network, "Down"};
        if (!dice_.one_in(4)) return refuse(receiver, {dice_.pick({429, 500, 502, 529}), "Internal error"});
        return send(receiver, 200, half_a_reply());
    }

    static std::string half_a_reply() {
        const Strings events = events_for(Json::array({call_block("a", "work", {{"number", 0}})}), "", 99);
        return events[0] + events[1] + events[2] + events[3];
    }

    Dice& dice_;
    // A token is a byte here. For these two, 0 means no limit.
    const std::size_t window_ = dice_.one_in(4) ? 0 : 2500 + dice_.below(6000);
    const std::size_t max_messages_ = dice_.one_in(4) ? 2 + dice_.below(12) : 0;
    const bool counts_output_ = dice_.one_in(4);
    const bool cuts_replies_ = dice_.one_in(4);
    const bool names_its_cuts_ = dice_.one_in(2);
    const bool limits_replies_ = dice_.one_in(6);
    const bool has_vision_ = dice_.one_in(2);
    const bool has_taboo_ = dice_.one_in(3);
    const bool bad_summaries_ = dice_.one_in(2);
    const Thinking thinking_ = static_cast<Thinking>(dice_.below(4));
    std::vector<Wording> wordings_;  // for each rule of broken_own_rule()
    int calls_made_ = 0;
    int turns_ = 0;
};
