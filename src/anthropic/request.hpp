// The body of a request.
#pragma once

#include <optional>

#include "anthropic/anthropic.hpp"
#include "anthropic/repair.hpp"
#include "anthropic/tools.hpp"
#include "core/access.hpp"
#include "core/blocks.hpp"
#include "core/event.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// Null for none.
inline Json cache_mark(const AnthropicOptions& options, bool summary) {
    if (!options.prompt_caching || summary) return nullptr;
    return options.cache_for_an_hour ? make_object("type", "ephemeral", "ttl", "1h")
                                     : make_object("type", "ephemeral");
}

// A summary must not get these from extra_body. It needs the others, such as those that a gateway routes by.
inline bool shapes_the_answer(std::string_view field) {
    return is_one_of(field,
                     {"system", "tools", "tool_choice", "mcp_servers", "container", "context_management",
                      "stop_sequences", "output_format", "response_format", "json_schema", "grammar"});
}

// The sandbox that waits for the results of the newest reply's calls, or for its paused turn to go on.
static std::string open_container(const Messages& messages) {
    const std::size_t after_reply = first_unseen(messages);
    if (after_reply == 0) return "";
    const Message& reply = messages[after_reply - 1];
    return is_paused(reply) || has_calls(reply) ? reply.container : "";
}

// The newest sandbox, which still has its files, unless it expires before a request could reach it.
static std::string lasting_container(const Messages& messages) {
    constexpr double seconds_to_spare = 10;
    const Message* newest = newest_with_container(messages);
    const bool lasts = newest && newest->container_expires_at > seconds_since_epoch() + seconds_to_spare;
    return lasts ? newest->container : "";
}

// These three keep what extra_body has put into the fields.

static void set_container(Json& fields, const Messages& messages) {
    const Json& given = member(fields, "container");
    const bool host_names_one = given.is_string() || given.contains("id");
    std::string id = open_container(messages);
    if (id.empty() && !host_names_one) id = lasting_container(messages);
    if (id.empty()) return;
    if (member(fields, "container").is_object()) {
        fields["container"]["id"] = id;
    } else {
        fields["container"] = id;
    }
}

static void set_effort(Json& fields, const std::string& effort) {
    const Json& config = member(fields, "output_config");
    const bool has_room_for_it = config.is_null() || (config.is_object() && !config.contains("effort"));
    if (!effort.empty() && has_room_for_it) fields["output_config"]["effort"] = effort;
}

static void limit_max_tokens(Json& fields, std::int64_t limit) {
    if (limit <= 0 || !member(fields, "max_tokens").is_number()) return;
    // The API wants more than the budget for thinking, where a host has set one.
    const Json& budget = member(member(fields, "thinking"), "budget_tokens");
    if (budget.is_number()) limit = std::max(limit, count_in(budget) + 1);
    fields["max_tokens"] = std::min(fields["max_tokens"], Json(limit));
}

// All fields but "messages" and our "tools".
inline Json request_fields(const Request& request, const AnthropicOptions& options, bool streaming,
                           bool summary) {
    Json system = Json::array();
    if (!is_blank(request.system_prompt)) {
        system.push_back(text_to_json(std::string(request.system_prompt)));
        if (Json mark = cache_mark(options, summary); !mark.is_null())
            system.back()["cache_control"] = std::move(mark);
    }
    Json fields = make_object("model", std::string(request.model), "max_tokens", options.max_tokens, "stream",
                              streaming);
    if (!system.empty()) fields["system"] = std::move(system);
    if (options.show_thinking && !summary)
        fields["thinking"] = make_object("type", "adaptive", "display", "summarized");
    for (const auto& extra : options.extra_body.items()) {
        if (extra.value().is_null()) {
            fields.erase(extra.key());
        } else if (!summary || !shapes_the_answer(extra.key())) {
            fields[extra.key()] = extra.value();
        }
    }
    set_container(fields, request.messages);
    set_effort(fields, options.effort);
    limit_max_tokens(fields, request.max_tokens);
    if (summary && member(fields, "output_config").is_object()) {
        fields["output_config"].erase("format");
        if (fields["output_config"].empty()) fields.erase("output_config");
    }
    return fields;
}

// Writes bodies. The bytes depend on the arguments alone, but the start that a history shares with the one
// before is kept and not written again.
class BodyWriter {
public:
    // The request is valid until the next call. The caller sets its other fields, and leaves the body alone.
    HttpRequest& write(const std::vector<Part>& parts, const Json& fields, const Json& mark,
                       const std::string& tools = "") {
        std::string& body = request_.body;
        const std::size_t last_mark = newest_from_user(parts, parts.size());
        const std::size_t first_mark = place_of_first_mark(parts, last_mark);

        std::size_t kept = 0;
        while (kept < std::min(written_.size(), first_mark) && same(written_[kept], parts[kept])) ++kept;
        written_.resize(kept);
        body.resize(kept == 0 ? 0 : written_.back().end);
        // A resumed history comes all at once, and growing to its size in steps would touch twice the memory.
        std::size_t expected = body.size();
        for (std::size_t i = kept; i < parts.size(); ++i)
            expected += parts[i].block ? block_size(*parts[i].block) / 4 * 5 : 0;
        if (expected > body.capacity()) body.reserve(expected);

        for (std::size_t i = kept; i < parts.size(); ++i) {
            const Part& part = parts[i];
            if (i > 0 && share_a_message(parts[i - 1], part)) {
                body += ',';
            } else {
                body += i == 0 ? R"({"messages":[)" : "]},";
                body += part.role == Role::user ? R"({"role":"user","content":[)"
                                                : R"({"role":"assistant","content":[)";
            }
            Json json = part_to_json(part);
            const bool is_marked = i == first_mark || i == last_mark;
            if (is_marked && !mark.is_null()) json["cache_control"] = mark;
            const bool ends_paused_reply = i + 1 == parts.size() && part.role == Role::assistant;
            if (ends_paused_reply && string_at(json, "type") == "text") {
                // A paused reply that is sent back may not end in white space.
                auto& text = json["text"].get_ref<std::string&>();
                text.erase(text.find_last_not_of(" \t\r\n") + 1);
            }
            append_json(body, json);
            if (i >= first_mark) continue;
            written_.push_back({part.role, part.block ? std::optional(*part.block) : std::nullopt,
                                std::string(part.id), body.size()});
        }
        body += fields.empty() ? "]}]" : "]}],";
        const std::string object = dump_json(fields);
        body.append(object, 1, object.size() - 2);  // without its braces
        body += tools;
        body += '}';
        return request_;
    }

private:
    struct Written {
        Role role;
        std::optional<Block> block;  // held, so that its address cannot be used again
        std::string id;
        std::size_t end;  // in the body
    };

    // Among the parts before `end`. The first part of all is the user's.
    static std::size_t newest_from_user(const std::vector<Part>& parts, std::size_t end) {
        MINI_AGENT_DETAIL_ASSERT(end > 0 && parts[0].role == Role::user);
        std::size_t at = end - 1;
        while (parts[at].role != Role::user) --at;
        return at;
    }

    // A mark finds an earlier entry of the cache only within 20 blocks. If the end of the request for the
    // newest reply is further back, that gets a mark too.
    static std::size_t place_of_first_mark(const std::vector<Part>& parts, std::size_t last_mark) {
        constexpr std::size_t reach = 20;
        std::size_t after_reply = last_mark;
        while (after_reply > 0 && parts[after_reply - 1].role == Role::user) --after_reply;
        if (after_reply == 0) return last_mark;
        const std::size_t earlier_end = newest_from_user(parts, after_reply);
        return last_mark - earlier_end < reach ? last_mark : earlier_end;
    }

    static bool same(const Written& written, const Part& part) {
        const void* before = written.block ? Access::identity(*written.block) : nullptr;
        const void* now = part.block ? Access::identity(*part.block) : nullptr;
        return before == now && written.role == part.role && written.id == part.id;
    }

    HttpRequest request_;
    std::vector<Written> written_;  // the parts before the first cache mark
};

}  // namespace mini_agent::detail
