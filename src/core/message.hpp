// What a conversation is made of.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/config.hpp"
#include "core/error.hpp"
#include "core/kind.hpp"

namespace mini_agent {

// Text from the user or the model, in UTF-8.
struct TextBlock {
    static constexpr std::string_view block_type = "text";
    std::string text{};
    Json citations{};  // the sources of text that draws on a server tool, or null
};

// An image in a prompt or in a tool's result. attachment() makes one from the bytes of a file.
struct ImageBlock {
    static constexpr std::string_view block_type = "image";
    std::string data{};        // base64
    std::string media_type{};  // image/png, image/jpeg, image/gif or image/webp
};

// The model calls a tool.
struct ToolUseBlock {
    static constexpr std::string_view block_type = "tool_use";
    std::string id{};
    std::string name{};
    Json input = Json::object();  // a string if what the model wrote is not valid JSON
    Json caller{};  // which of the server's own tools makes this call, or null; it is sent back as it came
    std::string
        toolset_name{};  // if the tool is one of a toolset of the API's; its result is sent with it too
};

// The answer to a call.
struct ToolResultBlock {
    static constexpr std::string_view block_type = "tool_result";
    std::string tool_use_id{};
    std::string content{};
    bool is_error = false;
    std::vector<ImageBlock> images{};
    Json details{};  // saved, but never sent to the model
};

// Any other block, such as thinking. It is sent back as it came.
struct OpaqueBlock {
    static constexpr std::string_view block_type = "opaque";
    Json json{};
};

namespace detail {
using BlockKinds = Kinds<TextBlock, ImageBlock, ToolUseBlock, ToolResultBlock, OpaqueBlock>;
template <class T>
inline constexpr Kind block_kind{T::block_type, BlockKinds::part<T>};
}  // namespace detail

// One of the blocks above; more kinds may be added. It never changes, so copies share their data.
class Block {
public:
    template <class T, class = decltype(T::block_type)>
    Block(T value) : kind_(&detail::block_kind<T>), data_(detail::share<T>(std::move(value))) {}

    // The block if it is a T, else null. Valid as long as any copy of this Block.
    template <class T>
    const T* get_if() const {
        using Plain = std::remove_const_t<T>;
        return detail::BlockKinds::get_if<Plain>(data_.get(), *kind_, detail::block_kind<Plain>);
    }

private:
    friend struct detail::Access;
    const detail::Kind* kind_;
    std::shared_ptr<const void> data_;
};

enum class Role { user, assistant };

// Who wrote a message of the role `user`. More may be added at the end.
enum class Author {
    user,      // a prompt or a follow-up
    steering,  // the user, through steer()
    hook,      // the host, through Turn::add()
    library,   // results, a summary, or words of ours such as "Continue."
};

// One message of a conversation. The results of calls are blocks in a user message.
struct Message {
    Role role = Role::user;
    std::vector<Block> content{};
    std::string id{};      // set by the session: the id of its last entry, fit for branch()
    double timestamp = 0;  // set by the session if 0: seconds since the epoch

    // Assistant messages only.
    std::string stop_reason{};   // as the API words it: "end_turn", "tool_use", "max_tokens", ...
    std::string stop_details{};  // the server's explanation of a refusal; not saved
    std::string model{};
    Usage usage{};
    std::string container{};        // the id of the server's sandbox that this reply used
    std::string requested_model{};  // the id in the request, where the server has put another into `model`
    Json view{};  // what the request left out, if the server would not take it all; else null

    Author author = Author::user;  // user messages only

    // Assistant messages only.
    std::string stop_category{};      // of a refusal, such as "cyber"; not saved
    std::int64_t context_tokens = 0;  // with this reply, if the server has run several rounds and tells that
    double container_expires_at = 0;  // seconds since the epoch; 0 if the server has not said
    std::string response_id{};        // the server's id for this reply, such as "msg_..."
    std::string request_id{};         // and for its request, from the header request-id

    // Joins the text of all its TextBlocks.
    std::string text() const;

    // Gives the whole message as JSON, with its blocks in the form of the Messages API. A tool's result also
    // keeps its details.
    Json to_json() const;
    // Reads what to_json() gave, or a message of the Messages API. It fails if the role or the content is not
    // valid.
    static Result<Message> from_json(Json json);
};

// Parses text that you do not control, as the library parses a server's. Unlike Json::parse, it mends invalid
// UTF-8 and cut surrogate pairs, is not slow on an object with many keys, and refuses over 200 levels.
Result<Json> parse_json(std::string_view text);

// A tool as the model sees it.
struct ToolSchema {
    std::string name{};
    std::string description{};
    Json input_schema{};
    // Further fields of the API's tool object, such as {"defer_loading": true}, or null. They override ours.
    Json extra{};
};

}  // namespace mini_agent
