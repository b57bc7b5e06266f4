// Assembles a message from the body of a successful response, be it a stream or plain JSON.
#pragma once

#include <map>
#include <set>

#include "anthropic/delta.hpp"
#include "anthropic/errors.hpp"
#include "anthropic/sse.hpp"
#include "core/blocks.hpp"
#include "core/event.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "os/clock.hpp"

namespace mini_agent::detail {

// The string under `key`, which is made if the block's start left it out.
static std::string& string_in(Json& block, const std::string& key) {
    Json& value = block[key];
    if (!value.is_string()) value = "";
    return value.get_ref<std::string&>();
}

static bool is_error_body(const Json& json) {
    return string_at(json, "type") == "error" || !member(json, "error").is_null();
}

class ReplyReader {
public:
    explicit ReplyReader(EventSink on_event)
        : on_event_(std::move(on_event)),
          sse_([this](std::string_view name, std::string_view data) { take_event(name, data); }) {}

    ReplyReader(const ReplyReader&) = delete;
    ReplyReader& operator=(const ReplyReader&) = delete;

    // Takes a piece of the body, which may be cut anywhere. Fails on an error or nonsense in it.
    void feed(std::string_view bytes) {
        if (form_ == Form::stream) return sse_.feed(bytes);
        // The first character tells the form: servers get the content type wrong.
        const std::size_t first = bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
        if (form_ == Form::unknown && first != npos) {
            form_ = contains("{[\"<", bytes.substr(first, 1)) ? Form::plain : Form::stream;
        }
        require_within_limit(plain_.size() + bytes.size(), "a reply");
        plain_ += bytes;
        if (form_ == Form::stream) sse_.feed(std::exchange(plain_, {}));
    }

    // Sends the pieces that have come since the last call. Neighbours of one block make one event.
    void flush() {
        if (unsent_.empty()) return;
        std::string pieces = std::exchange(unsent_, {});
        const Json& block = blocks_[unsent_block_].json;
        const std::string_view type = string_at(block, "type");
        if (type == "tool_use")
            return on_event_(ToolInputDelta{std::string(string_at(block, "id")), std::move(pieces)});
        if (type == "thinking") return on_event_(ThinkingDelta{std::move(pieces)});
        if (type == "text") on_event_(TextDelta{std::move(pieces)});
    }

    // Whether the reply counts, whatever happens to the connection from here on.
    bool has_stop_reason() const { return !message_.stop_reason.empty(); }
    // Whether the server has said that nothing more will come.
    bool ended() const { return ended_; }

    bool ends_in_a_call() const {
        return !blocks_.empty() && string_at(blocks_.back().json, "type") == "tool_use";
    }

    // It grows with the content, and not with pings.
    std::size_t size() const { return size_ + plain_.size(); }
    const Usage& usage() const { return message_.usage; }

    // Call this at the end of the body. Fails if the reply is unfinished.
    Message finish() {
        if (form_ == Form::plain) {
            std::optional<Json> json = parse_json(plain_);
            if (!json)
                fail_transient(ErrorKind::bad_reply, "The server's reply is not valid JSON: " + plain_);
            take_stop(*json);
            const bool is_message = has_stop_reason() || string_at(*json, "type") == "message";
            if (!is_message || is_error_body(*json)) throw api_failure(200, plain_);
            take_message(std::move(*json));
        } else if (!has_stop_reason()) {
            sse_.finish();
            if (!has_stop_reason() && blocks_.empty() && !is_blank(plain_)) throw api_failure(200, plain_);
        }
        flush();
        if (!has_stop_reason())
            fail_transient(ErrorKind::network, "The server's reply ended before its stop reason");
        for (OpenBlock& block : blocks_) {
            close_block(block);
            if (!is_blank(block.partial_json)) block.json["input"] = input_of(block);
            // Some gateways encode a call's arguments twice.
            Json decoded = parse_json_or_null(string_at(block.json, "input"));
            if (decoded.is_object()) block.json["input"] = std::move(decoded);
            message_.content.push_back(block_from_json(std::move(block.json)));
        }
        count_rounds();
        drop_before_fallback();
        return std::move(message_);
    }

private:
    struct OpenBlock {
        Json json;
        std::string partial_json;
        bool is_closed = false;
    };

    // If the input of one of our calls is not JSON, it stays as text, so that the model can be shown it.
    static Json input_of(const OpenBlock& block) {
        if (std::optional<Json> input = parse_json(block.partial_json)) return std::move(*input);
        if (string_at(block.json, "type") == "tool_use") return block.partial_json;
        return Json::object();
    }

    void take_event(std::string_view name, std::string_view data) {
        if (ended_) return;
        if (const Delta* delta = delta_reader_.read_alike(data)) return add_delta(*delta);
        std::optional<Json> event = parse_json(data);
        const bool is_error = name == "error" || (event && is_error_body(*event));
        if (is_error) throw api_failure(200, data, true);
        if (!event) {
            ended_ = trim(data) == "[DONE]";
            const bool matters =
                name.empty() || starts_with(name, "message") || starts_with(name, "content_block");
            if (ended_ || !matters || is_blank(data)) return;
            fail_transient(ErrorKind::bad_reply, concat("The server sent an event that is not JSON: ", data));
        }
        const std::string type(string_at(*event, "type").empty() ? name : string_at(*event, "type"));
        if (type.empty() && blocks_.empty()) plain_ = data;
        const Json& index_json = member(*event, "index");
        const std::uint64_t index = index_json.is_number_unsigned() ? index_json.get<std::uint64_t>() : 0;
        if (type == "message_start") take_message(take(*event, "message"));
        // A stream may be only its start and its stop. Until that stop, a reason in the start proves nothing.
        if (type == "message_stop" && !has_stop_reason()) take_stop(start_);
        if (type == "content_block_start") start_block(index, take(*event, "content_block"));
        if (type == "content_block_delta") {
            add_delta(delta_reader_.read(index, *event, data));
            if (block_at_.count(index) != 0)
                add_rare_delta(blocks_[block_at_[index]].json, take(*event, "delta"));
        }
        if (type == "content_block_stop" && block_at_.count(index) != 0)
            close_block(blocks_[block_at_[index]]);
        if (type == "message_delta") {
            take_stop(member(*event, "delta"));
            take_container(member(*event, "delta"));
            take_usage(member(*event, "usage"));
        }
        ended_ = type == "message_stop";
    }

    void take_message(Json message) {
        if (!blocks_.empty())
            fail_transient(ErrorKind::bad_reply, "The server began a second message inside the first");
        message_.model = string_at(message, "model");
        take_container(message);
        take_usage(member(message, "usage"));
        message_.response_id = string_at(message, "id");
        Json content = take(message, "content");
        start_ = std::move(message);
        if (content.is_string())
            content = Json::array({make_object("type", "text", "text", std::move(content))});
        if (!content.is_array()) return;
        for (Json& block : content) start_block(blocks_.size(), std::move(block));
    }

    void take_stop(const Json& holder) {
        if (string_at(holder, "stop_reason").empty()) return;
        message_.stop_reason = string_at(holder, "stop_reason");
        const Json& details = member(holder, "stop_details");
        message_.stop_details = string_at(details, "explanation");
        message_.stop_category = string_at(details, "category");
        if (message_.stop_details.empty()) message_.stop_details = message_.stop_category;
    }

    void take_usage(const Json& usage) {
        merge_usage(message_.usage, usage);
        if (usage.contains("iterations")) rounds_ = usage["iterations"];
    }

    // The totals are sums over the server's own rounds, without those that compact.
    void count_rounds() {
        for (const Json& round : rounds_) {
            Usage usage;
            merge_usage(usage, round);
            if (string_at(round, "type") == "compaction") message_.usage += usage;
            if (rounds_.size() > 1 && is_one_of(string_at(round, "type"), {"message", "fallback_message"}))
                message_.context_tokens = all_tokens(usage);
        }
    }

    // The server has handed the request to another model, after a refusal. What the first had begun is void.
    void drop_before_fallback() {
        std::vector<Block>& blocks = message_.content;
        const auto last = std::find_if(blocks.rbegin(), blocks.rend(),
                                       [](const Block& block) { return opaque_type(block) == "fallback"; });
        if (last == blocks.rend()) return;
        const std::string_view model = string_at(member(last->get_if<OpaqueBlock>()->json, "to"), "model");
        if (!model.empty()) message_.model = model;
        std::set<std::string> answered;
        for (const OpaqueBlock* block : blocks_of<OpaqueBlock>(message_))
            answered.emplace(string_at(block->json, "tool_use_id"));
        const auto is_void = [&](const Block& block) {
            if (is_server_call(block)) {
                const std::string id(string_at(block.get_if<OpaqueBlock>()->json, "id"));
                return answered.count(id) == 0;
            }
            return is_thinking(block) || block.get_if<ToolUseBlock>() ||
                   opaque_type(block) == "connector_text";
        };
        blocks.erase(std::remove_if(blocks.begin(), last.base(), is_void), last.base());
    }

    void take_container(const Json& holder) {
        const std::string_view id = string_at(member(holder, "container"), "id");
        if (id.empty()) return;
        message_.container = id;
        // Such as "2026-04-24T11:14:17.825248Z".
        const std::string time(string_at(member(holder, "container"), "expires_at").substr(0, 19));
        message_.container_expires_at = parse_utc_time(time, "%Y-%m-%dT%H:%M:%S").value_or(0);
    }

    void start_block(std::uint64_t index, Json block) {
        if (!block.is_object())
            fail_transient(ErrorKind::bad_reply, "The server sent a block that is no object");
        count(json_size(block) + sizeof(OpenBlock));
        block_at_[index] = blocks_.size();
        blocks_.push_back({std::move(block), ""});
        const Json& json = blocks_.back().json;
        const std::string_view type = string_at(json, "type");
        if (is_one_of(type, {"text", "thinking"})) pass_on(blocks_.size() - 1, string_at(json, type));
        if (!on_event_ || type != "tool_use") return;
        flush();
        on_event_(ToolCallPending{std::string(string_at(json, "id")), std::string(string_at(json, "name"))});
    }

    MINI_AGENT_DETAIL_HOT void add_delta(const Delta& delta) {
        if (delta.field.empty()) return;
        const bool is_input = delta.field == "partial_json";
        const bool is_text = delta.field == "text";
        if (block_at_.count(delta.index) == 0) {
            if (is_input)
                fail_transient(ErrorKind::bad_reply,
                               "The server sent the input of a call that it never began");
            start_block(delta.index, make_object("type", is_text ? "text" : "thinking"));
        }
        count(delta.piece.size());
        const std::size_t position = block_at_[delta.index];
        OpenBlock& block = blocks_[position];
        // The name of a block's type is also that of its field, except for a call.
        const bool is_own_field = string_at(block.json, "type") == (is_input ? "tool_use" : delta.field);
        if (is_text && !is_own_field) return;
        std::string& field = is_input ? block.partial_json : string_in(block.json, std::string(delta.field));
        field += delta.piece;
        if (is_own_field) pass_on(position, delta.piece);
    }

    // The deltas that append no piece to a string.
    void add_rare_delta(Json& block, Json delta) {
        const std::string_view type = string_at(delta, "type");
        if (type == "citations_delta") {
            count(json_size(delta));
            if (!block["citations"].is_array()) block["citations"] = Json::array();
            block["citations"].push_back(take(delta, "citation"));
        } else if (type == "compaction_delta") {
            count(json_size(delta));
            for (const char* field : {"content", "encrypted_content"}) {
                if (delta.contains(field)) block[field] = take(delta, field);
            }
        }
    }

    // Some servers close a block twice, or never.
    void close_block(OpenBlock& block) {
        if (std::exchange(block.is_closed, true) || !on_event_) return;
        const std::string id(string_at(block.json, "id"));
        const bool came_whole = is_blank(block.partial_json);
        const std::string_view type = string_at(block.json, "type");
        const Json& input = member(block.json, "input");
        flush();
        if (type == "tool_use" && came_whole)
            on_event_(ToolInputDelta{id, input.is_null() ? "{}" : dump_json(input)});
        if (!ends_with(type, "_tool_use")) return;
        on_event_(ServerToolCall{id, std::string(string_at(block.json, "name")),
                                 came_whole ? input : parse_json_or_null(block.partial_json)});
    }

    void pass_on(std::size_t block, std::string_view piece) {
        if (!on_event_) return;
        if (block != unsent_block_) flush();
        unsent_block_ = block;
        unsent_ += piece;
    }

    void count(std::size_t bytes) {
        size_ += bytes;
        require_within_limit(size_, "a reply");
    }

    EventSink on_event_;
    SseParser sse_;
    DeltaReader delta_reader_;
    enum class Form { unknown, stream, plain } form_ = Form::unknown;
    std::string plain_;  // the body so far; of a stream, an event without a type, which may be an error
    Message message_{Role::assistant};
    Json start_;  // the message as it began, without its content
    Json rounds_;
    std::vector<OpenBlock> blocks_;
    std::map<std::uint64_t, std::size_t> block_at_;  // by the stream's index
    std::string unsent_;                             // pieces of one block
    std::size_t unsent_block_ = 0;
    std::size_t size_ = 0;
    bool ended_ = false;
};

}  // namespace mini_agent::detail
