// A view says what a request leaves out of the context. docs/recovery.md has the table of views, and
// docs/sessions.md their form. Everything here is a pure function.
#pragma once

#include "core/message.hpp"

namespace mini_agent::detail {

using Messages = std::vector<Message>;
// A list of cuts, each of them [kind, from, to] with positions in the context. Null leaves nothing out.
using View = Json;

// Where the messages begin that follow the newest reply.
std::size_t first_unseen(const Messages& context);
// Whether the message is from the user's side, and holds no results.
bool is_prompt(const Message& message);
View view_of_newest_reply(const Messages& context);

// What the model is sent under `view`; nothing if that is the context as it stands. Messages that are added
// later do not change it, so the prompt cache and thinking signatures hold.
std::optional<Messages> shown_under(const View& view, const Messages& context);

// The part of `view` that has kept things from the model since they came.
View never_shown(const View& view);

// How much a view leaves out. Each includes those before it.
enum class Depth { nothing, attachments, thinking, anything };
Depth depth_of(const View& view);

struct Row {
    View view;
    Depth depth;  // of what the row has added
};

// `base` with one row of the table added, for each row that changes something, from the least loss to the
// most. `blamed` are the blocks that the server points at.
std::vector<Row> rows_for(const View& base, const Messages& context, const std::vector<Block>& blamed);

// What the model does not see, in words for the user.
std::vector<std::string> losses_of(const View& view);

}  // namespace mini_agent::detail
