// Assembles a message from the body of a successful response, be it a stream or plain JSON.
#pragma once

#include <map>

#include "anthropic/delta.hpp"
#include "anthropic/sse.hpp"
#include "core/event.hpp"

namespace mini_agent::detail {

class ReplyReader {
public:
    explicit ReplyReader(EventSink on_event);
    ReplyReader(const ReplyReader&) = delete;
    ReplyReader& operator=(const ReplyReader&) = delete;

    // Takes a piece of the body, which may be cut anywhere. Fails on an error or nonsense in it.
    void feed(std::string_view bytes);
    // Sends the pieces that have come since the last call. Neighbours of one block make one event.
    void flush();

    // Whether the reply counts, whatever happens to the connection from here on.
    bool has_stop_reason() const { return !message_.stop_reason.empty(); }
    // Whether the server has said that nothing more will come.
    bool ended() const { return ended_; }

    bool ends_in_a_call() const;
    // It grows with the content, and not with pings.
    std::size_t size() const { return size_ + plain_.size(); }
    const Usage& usage() const { return message_.usage; }

    // Call this at the end of the body. Fails if the reply is unfinished.
    Message finish();

private:
    struct OpenBlock {
        Json json;
        std::string partial_json;
        bool is_closed = false;
    };

    void take_event(std::string_view name, std::string_view data);
    void take_message(Json message);
    void take_stop(const Json& holder);
    void take_container(const Json& holder);
    void start_block(std::uint64_t index, Json block);
    void add_delta(const Delta& delta);
    void add_rare_delta(Json& block, Json delta);
    void close_block(OpenBlock& block);
    void pass_on(std::size_t block, std::string_view piece);
    void count(std::size_t bytes);

    EventSink on_event_;
    SseParser sse_;
    DeltaReader delta_reader_;
    enum class Form { unknown, stream, plain } form_ = Form::unknown;
    std::string plain_;  // the body so far; of a stream, an event without a type, which may be an error
    Message message_{Role::assistant};
    std::vector<OpenBlock> blocks_;
    std::map<std::uint64_t, std::size_t> block_at_;  // by the stream's index
    std::string unsent_;                             // pieces of one block
    std::size_t unsent_block_ = 0;
    std::size_t size_ = 0;
    bool ended_ = false;
};

}  // namespace mini_agent::detail
