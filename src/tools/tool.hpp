// Tools, and the list of them that an agent offers.
#pragma once

#include <functional>

#include "core/error.hpp"
#include "core/message.hpp"
#include "files/effects.hpp"
#include "os/cancel.hpp"
#include "tools/params.hpp"
#include "workspace/workspace.hpp"

namespace mini_agent {

namespace detail {
class CallFiles;
class Delegation;
}  // namespace detail

// What a tool returns. A string converts to one.
struct ToolResult {
    ToolResult() = default;
    ToolResult(std::string text) : output(std::move(text)) {}
    ToolResult(const char* text) : output(text) {}
    // A result that tells the model what went wrong.
    static ToolResult error(std::string text);
    // Ends the run with EndReason::paused. Agent::answer() gives the result later, in any process.
    static ToolResult deferred(Json details = {});

    std::string output;              // for the model
    std::vector<ImageBlock> images;  // for the model
    Json details;                    // for the host and the session
    bool is_error = false;
    bool stop = false;  // ends the run as completed, after the other calls of this reply
    Usage usage;        // what the tool has spent on a model, which is added to the run's
    bool is_deferred = false;
};

// What a tool may take after its arguments. It is valid until the tool returns.
struct ToolContext {
    std::string id{};      // of the call
    CancelToken cancel{};  // cancelled when the run is aborted
    // Sends a ToolOutput event. Call it on the thread that called the tool.
    std::function<void(std::string_view text)> progress = [](std::string_view) {};

    // For the built-in tools, so pass the context on if you wrap one.
    std::shared_ptr<detail::CallFiles> files{};
    std::size_t room = SIZE_MAX;  // the bytes of text that a known context window leaves for the result
    std::shared_ptr<detail::Delegation> delegation{};  // for a tool from agent_tool()
    bool is_session_saved = false;                     // if so, another process may go on with the result
};

// A name, a description, parameters and a function. Copies share the function and what it holds, so agents
// that share a tool may call it from several threads at once.
class Tool {
    // Only its type is used: std::function can tell what any function takes and returns.
    template <class F>
    using Signature = decltype(std::function(std::declval<F>()))*;

public:
    // `function` takes (const Args&), (const Args&, const ToolContext&), (const ToolContext&) or nothing,
    // where Args is a struct with describe(). It returns a ToolResult, a string or JSON, and may throw. It
    // must be copyable, so capture a shared_ptr in place of a unique_ptr.
    template <class F>
    Tool(std::string name, std::string description, F function)
        : Tool(adapt({std::move(name), std::move(description)}, std::move(function), Signature<F>())) {}

    // For a schema that is known only at run time.
    using Function = std::function<ToolResult(const Json& input, const ToolContext& context)>;
    Tool(ToolSchema schema, Function function);

    // Makes a tool with the same schema and the same checks that calls `function` instead. Use it to log or
    // to guard a tool: `function` may call the original. Its effects are `anything`, unless the original only
    // reads.
    Tool wrap(Function function) const;

    const std::string& name() const { return schema().name; }
    const ToolSchema& schema() const;

    // Checks the input against the schema, and returns it with values such as "2" converted to their types.
    // The message of the error lists every fault.
    Result<Json> validate(Json input) const;

    // Validates the input and runs the function. Bad input and exceptions become error results.
    ToolResult operator()(Json input, const ToolContext& context = {}) const;

    // Shows what a call would do, without doing it: for write and edit a diff, or the error that the call
    // would give. A wrapped tool gives the preview of the original, and a tool without one gives "".
    Result<std::string> preview(Json input, const CancelToken& cancel = {}) const;
    // The same as a whole result. For write and edit, its details have `path`, `old_text` and `new_text` of
    // the whole file; `old_text` is null for a new one. They also have `change`, a string that an approval is
    // tied to. It differs if the call would reach another file, or remove or add other lines.
    ToolResult preview_result(Json input, const ToolContext& context = {}) const;
    // Makes a copy whose preview comes from `function`, which has any form that a tool's may have.
    template <class F>
    Tool with_preview(F function) const {
        if constexpr (std::is_convertible_v<F, Function>) {
            return previewed_by(wrap(std::move(function)));
        } else {
            return previewed_by(Tool(name(), "", std::move(function)));
        }
    }

    // They are Effects::anything unless you say otherwise, in a copy that the second makes.
    Effects effects() const;
    Tool with_effects(Effects effects) const;

    // Makes a copy whose ToolSchema::extra is `fields`. With "strict", our provider sends the schema in the
    // form that the API then demands.
    Tool with_extra(Json fields) const;

    // That of a built-in tool, else null.
    const std::shared_ptr<Workspace>& workspace() const;

private:
    struct NoArgs {
        void describe(Params& /*params*/) {}
    };

    Tool copy() const;
    Tool previewed_by(const Tool& previewer) const;
    static ToolResult json_result(const Json& json);

    template <class R>
    static ToolResult to_result(R&& value) {
        if constexpr (detail::is_json<std::decay_t<R>>) {
            return json_result(Json(std::forward<R>(value)));
        } else {
            return std::forward<R>(value);
        }
    }

    template <class Args, class F>
    static Tool typed(ToolSchema schema, F function) {
        return {std::move(schema), Params::schemas_of<Args>(),
                [call = std::move(function)](const Json& input,
                                             const ToolContext& context) mutable -> ToolResult {
                    Args args{};
                    Params::read(input, args);
                    return to_result(call(std::move(args), context));
                }};
    }

    template <class F, class R, class... A>
    static Tool adapt(ToolSchema schema, F function, std::function<R(A...)>* /*signature*/) {
        using First = std::decay_t<std::tuple_element_t<0, std::tuple<A..., NoArgs>>>;
        using Args = std::conditional_t<std::is_same_v<First, ToolContext>, NoArgs, First>;
        constexpr bool returns_well = std::disjunction_v<std::bool_constant<detail::is_json<std::decay_t<R>>>,
                                                         std::is_convertible<R, ToolResult>>;
        constexpr bool takes_well = detail::is_described<Args> && std::is_class_v<Args>;
        static_assert(returns_well, "A tool returns a ToolResult, a string or JSON.");
        static_assert(
            takes_well,
            "A tool takes a struct with describe(Params&). For raw JSON, use Tool(ToolSchema, Function).");
        if constexpr (returns_well && takes_well) {
            return typed<Args>(
                std::move(schema),
                // NOLINTNEXTLINE(performance-unnecessary-value-param): a tool may take it by value
                [call = std::move(function)]([[maybe_unused]] Args args,
                                             [[maybe_unused]] const ToolContext& context) mutable {
                    if constexpr (sizeof...(A) == 0) {
                        return call();
                    } else if constexpr (std::is_same_v<First, ToolContext>) {
                        return call(context);
                    } else if constexpr (sizeof...(A) == 1) {
                        return call(std::move(args));
                    } else {
                        return call(std::move(args), context);
                    }
                });
        } else {
            return {std::move(schema), nullptr};
        }
    }

    Tool(ToolSchema schema, detail::Schemas described, Function function);

    friend struct detail::Access;
    struct State;
    std::shared_ptr<State> state_;
};

// Tools in the order in which they were added.
class Tools {
public:
    Tools() = default;
    Tools(std::initializer_list<Tool> tools);

    // Takes the place of a tool with the same name, if there is one.
    void add(Tool tool);
    // False if there is none of that name.
    bool remove(std::string_view name);
    std::size_t size() const { return tools_.size(); }
    // Null if there is none. Valid until the next change.
    const Tool* find(std::string_view name) const;
    std::vector<ToolSchema> schemas() const;

    std::vector<Tool>::const_iterator begin() const { return tools_.begin(); }
    std::vector<Tool>::const_iterator end() const { return tools_.end(); }

private:
    std::vector<Tool> tools_;
};

}  // namespace mini_agent
