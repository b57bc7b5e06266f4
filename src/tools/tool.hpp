// Tools, and the list of them that an agent offers.
#pragma once

#include <functional>

#include "core/error.hpp"
#include "core/message.hpp"
#include "os/cancel.hpp"
#include "tools/params.hpp"

namespace mini_agent {

// What a tool returns. A string converts to one.
struct ToolResult {
    ToolResult() = default;
    ToolResult(std::string text) : output(std::move(text)) {}
    ToolResult(const char* text) : output(text) {}
    // A result that tells the model what went wrong.
    static ToolResult error(std::string text);

    std::string output;              // for the model
    std::vector<ImageBlock> images;  // for the model
    Json details;                    // for the host and the session
    bool is_error = false;
    bool stop = false;  // ends the run as completed, after the other calls of this reply
    Usage usage;        // a sub-agent's, which is added to the run's
};

// What a tool may take after its arguments. It is valid until the tool returns.
struct ToolContext {
    std::string id{};      // of the call
    CancelToken cancel{};  // cancelled when the run is aborted; pass it on to a sub-agent
    // Sends a ToolOutput event. Call it on the thread that called the tool.
    std::function<void(std::string_view text)> progress = [](std::string_view) {};
};

// A name, a description, parameters and a function. Copies share the function and what it holds.
class Tool {
public:
    // `function` takes (const Args&), (const Args&, const ToolContext&), (const ToolContext&) or nothing,
    // where Args has describe(Params&). It returns a ToolResult or a string, and may throw.
    template <class F>
    Tool(std::string name, std::string description, F function)
        : Tool(adapt({std::move(name), std::move(description)}, std::function(std::move(function)))) {}

    // For a schema that is known only at run time, or to wrap another tool.
    using Function = std::function<ToolResult(const Json& input, const ToolContext& context)>;
    Tool(ToolSchema schema, Function function);

    const std::string& name() const { return schema().name; }
    const ToolSchema& schema() const;

    // The input with values such as "2" converted to their types, or an error whose message lists every
    // fault.
    Result<Json> validate(Json input) const;

    // Validates the input and runs the function. Bad input and exceptions become error results.
    ToolResult operator()(Json input, const ToolContext& context = {}) const;

private:
    struct NoArgs {
        void describe(Params& /*params*/) {}
    };

    template <class Args, class F>
    static Tool typed(ToolSchema schema, F function) {
        schema.input_schema = Params::schema_of<Args>(false);
        return {std::move(schema), Params::schema_of<Args>(true),
                [call = std::move(function)](const Json& input, const ToolContext& context) -> ToolResult {
                    Args args{};
                    Params::read(input, args);
                    return call(std::move(args), context);
                }};
    }

    template <class R, class... A>
    static Tool adapt(ToolSchema schema, std::function<R(A...)> function) {
        static_assert(std::is_convertible_v<R, ToolResult>, "A tool returns a ToolResult or a string.");
        using First = std::decay_t<std::tuple_element_t<0, std::tuple<A..., NoArgs>>>;
        using Args = std::conditional_t<std::is_same_v<First, ToolContext>, NoArgs, First>;
        static_assert(
            detail::HasDescribe<Args>::value,
            "A tool takes a struct with describe(Params&). For raw JSON, use Tool(ToolSchema, Function).");
        return typed<Args>(std::move(schema),
                           [call = std::move(function)]([[maybe_unused]] Args args,
                                                        [[maybe_unused]] const ToolContext& context) {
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
    }

    Tool(ToolSchema schema, Json schema_to_check, Function function);

    struct State;
    std::shared_ptr<const State> state_;
};

// Tools in the order in which they were added.
class Tools {
public:
    Tools() = default;
    Tools(std::initializer_list<Tool> tools);

    // Takes the place of a tool with the same name, if there is one.
    void add(Tool tool);
    // Null if there is none. Valid until the next add().
    const Tool* find(std::string_view name) const;
    std::vector<ToolSchema> schemas() const;

    std::vector<Tool>::const_iterator begin() const { return tools_.begin(); }
    std::vector<Tool>::const_iterator end() const { return tools_.end(); }

private:
    std::vector<Tool> tools_;
};

}  // namespace mini_agent
