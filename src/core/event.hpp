// What a run tells its host. Each struct is named after its type in JSON, with "Event" added where the
// plain name has another meaning.
#pragma once

#include <functional>

#include "core/error.hpp"
#include "core/message.hpp"

namespace mini_agent {

// Why a run ended. More reasons may be added at the end.
enum class EndReason {
    completed,   // the model is done, or a tool or a hook set `stop`
    aborted,     // by abort() or the cancel token
    error,       // see RunResult::error
    max_turns,   // AgentOptions::max_turns was reached
    max_tokens,  // the final answer was cut off, or three replies in a row were
    budget,      // AgentOptions::budget is used up
    paused,      // a call waits for a decision or for its result; see Session::waiting()
};

// The names that events have for these in JSON, such as "max_turns".
const char* json_name(EndReason reason);
const char* json_name(ErrorKind kind);

// Always the first event of a run.
struct AgentStart {
    static constexpr std::string_view event_type = "agent_start";
};

// A turn begins. A turn is one reply of the model and the calls in it.
struct TurnStart {
    static constexpr std::string_view event_type = "turn_start";
    int turn = 0;       // from 1; it counts on after a pause
    int max_turns = 0;  // 0: no limit
};

// The next piece of the reply's text, in whole characters. Pieces that arrive together are joined.
struct TextDelta {
    static constexpr std::string_view event_type = "text_delta";
    std::string text{};
};

// The next piece of the model's thinking. Anthropic's models send text only with show_thinking.
struct ThinkingDelta {
    static constexpr std::string_view event_type = "thinking_delta";
    std::string text{};
};

// The model has begun to write a call.
struct ToolCallPending {
    static constexpr std::string_view event_type = "tool_call_pending";
    std::string id{};
    std::string name{};
};

// The next piece of a pending call's input. It is JSON only once all pieces are joined.
struct ToolInputDelta {
    static constexpr std::string_view event_type = "tool_input_delta";
    std::string id{};
    std::string json{};
};

// The server runs one of its own tools, such as a web search.
struct ServerToolCall {
    static constexpr std::string_view event_type = "server_tool_call";
    std::string id{};
    std::string name{};
    Json input{};
};

// A call is about to be checked and run. Every call gets this event, also one that is then turned down.
// One that has waited gets it again.
struct ToolCallStart {
    static constexpr std::string_view event_type = "tool_call_start";
    std::string id{};
    std::string name{};
    Json input{};
};

// The call waits while many or large files are copied into the journal, so that it can be undone.
struct Backup {
    static constexpr std::string_view event_type = "backup";
    std::string id{};
    std::int64_t files = 0;
    std::int64_t bytes = 0;
};

// A running tool's progress.
struct ToolOutput {
    static constexpr std::string_view event_type = "tool_output";
    std::string id{};
    std::string text{};
};

// A call has its result, and the result is in the session. The whole of it comes in the MessageEvent that
// follows the calls of this reply.
struct ToolCallEnd {
    static constexpr std::string_view event_type = "tool_call_end";
    std::string id{};
    std::string name{};
    std::string output{};  // the first 500 characters
    bool is_error = false;
};

// Follows ToolCallEnd with what the tool tells the host alone.
struct ToolResultEvent {
    static constexpr std::string_view event_type = "tool_result";
    std::string id{};
    std::string name{};
    Json details{};
};

// A whole message has joined the history: a prompt, a queued message, a reply, or a batch of results.
struct MessageEvent {
    static constexpr std::string_view event_type = "message";
    Message message{};
};

// The reply and the results of all its calls are in the session.
struct TurnEnd {
    static constexpr std::string_view event_type = "turn_end";
    int turn = 0;
    Usage usage{};  // of this turn's reply
};

// The request failed and will be sent again. Discard the deltas and pending calls that came since TurnStart.
struct Retry {
    static constexpr std::string_view event_type = "retry";
    int attempt = 0;   // from 1
    double delay = 0;  // seconds
    Error error{};
};

// The model is being asked for a summary. A Compaction event follows if the summary is used.
struct CompactionStart {
    static constexpr std::string_view event_type = "compaction_start";
    std::int64_t estimated_tokens = 0;
};

// Older messages were replaced by a summary.
struct Compaction {
    static constexpr std::string_view event_type = "compaction";
    std::int64_t estimated_tokens = 0;
    std::int64_t tokens_after = 0;
    Usage usage{};  // what the summary cost
};

// Something that the user should know, but that is no error.
struct Warning {
    static constexpr std::string_view event_type = "warning";
    std::string message{};
};

// The run ends with EndReason::error.
struct ErrorEvent {
    static constexpr std::string_view event_type = "error";
    Error error{};
};

// Always the last event of a run. The agent stays busy until prompt() has returned.
struct AgentEnd {
    static constexpr std::string_view event_type = "agent_end";
    EndReason reason = EndReason::completed;
    std::string text{};  // of the run's last reply
    Usage usage{};       // of the whole run
};

struct SubAgentEvent;

namespace detail {
double seconds_since_epoch();

using EventKinds =
    Kinds<ThinkingDelta, ToolInputDelta, ServerToolCall, CompactionStart, AgentStart, TurnStart, TextDelta,
          ToolCallPending, ToolCallStart, ToolOutput, ToolCallEnd, ToolResultEvent, MessageEvent, TurnEnd,
          Retry, Compaction, Warning, ErrorEvent, AgentEnd, Backup, SubAgentEvent>;
template <class T>
inline constexpr Kind event_kind{T::event_type, EventKinds::part<T>};
}  // namespace detail

// One of the events above, or a SubAgentEvent; more kinds may be added. It can be kept, and passed to another
// thread.
class Event {
public:
    template <class T, class = decltype(T::event_type)>
    Event(T value)
        : kind_(&detail::event_kind<T>),
          data_(detail::share<T>(std::move(value))),
          timestamp_(detail::seconds_since_epoch()) {}

    // The event if it is a T, else null. Valid as long as any copy of this Event.
    template <class T>
    const T* get_if() const {
        using Plain = std::remove_const_t<T>;
        return detail::EventKinds::get_if<Plain>(data_.get(), *kind_, detail::event_kind<Plain>);
    }

    // The name of its kind, such as "text_delta".
    std::string_view type() const { return kind_->name; }
    // Seconds since the epoch.
    double timestamp() const { return timestamp_; }
    // Gives an object with the keys "type", "data" and "timestamp".
    Json to_json() const;

private:
    const detail::Kind* kind_;
    std::shared_ptr<const void> data_;
    double timestamp_;
};

// An event of the sub-agent that a call runs. That of its own sub-agent is a SubAgentEvent in turn.
struct SubAgentEvent {
    static constexpr std::string_view event_type = "sub_agent";
    std::string id;  // of the call
    std::string name;
    Event event;
};

// A callback for events. Copy the Event to keep it after the call.
using EventSink = std::function<void(const Event&)>;

}  // namespace mini_agent
