// The functions that the library exports. mini_agent.h has their contracts. No exception leaves one of them.
#define MINI_AGENT_DETAIL_EXPORT
#include "mini_agent.h"

#include <atomic>
#include <mutex>

#include "agent_options.hpp"
#include "json_text.hpp"
#include "requests.hpp"

using namespace binding;

struct mini_agent_options_t {
    Settings settings;
};

struct mini_agent_cancel_t {
    ma::CancelToken token;
};

struct mini_agent_t {
    mini_agent_t(ma::Agent made, const std::optional<Callback>& check)
        : agent(std::move(made)), answer_check(check) {}

    ma::Agent agent;
    const std::optional<Callback> answer_check;
    std::atomic<int> users{0};  // functions that are inside the agent, and may call back

    std::mutex mutex;  // for the next one
    std::function<void()> unsubscribe;
};

namespace {

// Keeps the agent from being closed.
class InUse {
public:
    explicit InUse(mini_agent_t* agent) : handle_(required(agent, "agent")) { ++handle_.users; }
    InUse(const InUse&) = delete;
    InUse& operator=(const InUse&) = delete;
    ~InUse() { --handle_.users; }

    mini_agent_t* operator->() const { return &handle_; }

private:
    mini_agent_t& handle_;
};

ma::Error current_error() {
    try {
        throw;
    } catch (const Failure& failure) {
        return failure.error;
    } catch (const std::exception& exception) {
        return {ma::ErrorKind::other, exception.what()};
    } catch (...) {
        return {ma::ErrorKind::other, "An exception of unknown type"};
    }
}

void give(char** place, const Json& json) {
    if (place) *place = copy_for_host(to_text(json));
}

// Returns the status that `work` returns, or turns its exception into an error at `place`.
int status_of(char** place, const std::function<int()>& work) noexcept {
    if (place) *place = nullptr;
    try {
        try {
            return work();
        } catch (...) {
            give(place, {{"error", json_of(current_error())}});
        }
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is no memory left to describe the error
    }
    return MINI_AGENT_ERROR;
}

template <class Work>
int attempt(char** place, const Work& work) noexcept {
    return status_of(place, [&] {
        work();
        return MINI_AGENT_OK;
    });
}

int give_run(char** result, const ma::RunResult& run, const ma::Agent& agent) {
    give(result, json_of(run, agent.session()));
    if (run.reason == ma::EndReason::paused) return MINI_AGENT_PAUSED;
    return run ? MINI_AGENT_OK : MINI_AGENT_ERROR;
}

ma::CancelToken token_of(const mini_agent_cancel_t* cancel) {
    return cancel ? cancel->token : ma::CancelToken();
}

Callback callback_of(mini_agent_callback function, void* data) {
    return {required(function, "function"), data};
}

}  // namespace

// ---- Strings and JSON

const char* mini_agent_version() { return MINI_AGENT_VERSION; }

void mini_agent_free(char* text) { std::free(text); }

char* mini_agent_json_get(const char* json, const char* pointer) {
    char* copy = nullptr;
    attempt(nullptr, [&] {
        if (const std::optional<std::string> text = text_at(json, pointer)) copy = copy_for_host(*text);
    });
    return copy;
}

char* mini_agent_json_format(const char* format, ...) {
    char* copy = nullptr;
    std::va_list arguments;
    va_start(arguments, format);
    attempt(nullptr, [&] { copy = copy_for_host(format_json(&required(format, "format"), arguments)); });
    va_end(arguments);
    return copy;
}

// ---- Options

int mini_agent_options_new(const char* json, mini_agent_options_t** options, char** error) {
    return attempt(error, [&] {
        required(options, "options") = nullptr;
        *options = new mini_agent_options_t{read_settings(json)};
    });
}

void mini_agent_options_free(mini_agent_options_t* options) { delete options; }

int mini_agent_add_tool(mini_agent_options_t* options, const char* definition, mini_agent_callback function,
                        void* data, char** error) {
    return attempt(error, [&] {
        Settings& settings = required(options, "options").settings;
        add_tool(settings, tool_from(definition, callback_of(function, data)));
    });
}

int mini_agent_add_sub_agent(mini_agent_options_t* options, const char* name, const char* description,
                             const mini_agent_options_t* its_options, char** error) {
    return attempt(error, [&] {
        Settings& settings = required(options, "options").settings;
        SubAgent sub_agent;
        sub_agent.name = text_from(name, "name");
        sub_agent.description = text_from(description, "description");
        sub_agent.settings = std::make_shared<const Settings>(required(its_options, "its_options").settings);
        add_sub_agent(settings, std::move(sub_agent));
    });
}

int mini_agent_set_hook(mini_agent_options_t* options, const char* name, mini_agent_callback function,
                        void* data, char** error) {
    return attempt(error, [&] {
        Settings& settings = required(options, "options").settings;
        set_hook(settings, text_from(name, "name"), callback_of(function, data));
    });
}

// ---- Inside a tool or a hook

int mini_agent_answer(mini_agent_call_t* call, const char* json, char** error) {
    return attempt(error, [&] { set_answer(required(call, "call"), [&] { return read_answer(json); }); });
}

int mini_agent_answer_text(mini_agent_call_t* call, const char* text, char** error) {
    const auto read = [&] { return Answer{"output", text_from(text, "text")}; };
    return attempt(error, [&] { set_answer(required(call, "call"), read); });
}

int mini_agent_progress(mini_agent_call_t* call, const char* text, char** error) {
    return attempt(error, [&] {
        if (!required(call, "call").progress) reject("Only a tool can send progress");
        call->progress(text_from(text, "text"));
    });
}

int mini_agent_is_aborted(const mini_agent_call_t* call) { return call && call->is_aborted() ? 1 : 0; }

// ---- Agents

int mini_agent_open(const mini_agent_options_t* options, const char* session, mini_agent_t** agent,
                    char** error) {
    return attempt(error, [&] {
        required(agent, "agent") = nullptr;
        const Settings& settings = required(options, "options").settings;
        ma::AgentOptions made = agent_options(settings);
        ma::Session history;
        if (session) history = value_of(ma::Session::open(text_from(session, "session")));
        *agent = new mini_agent_t(ma::Agent(std::move(made), std::move(history)), settings.answer_check);
    });
}

int mini_agent_close(mini_agent_t* agent, char** error) {
    return attempt(error, [&] {
        if (agent && agent->users > 0)
            throw Failure({ma::ErrorKind::busy, "The agent cannot be closed until its run has returned"});
        delete agent;
    });
}

int mini_agent_on_event(mini_agent_t* agent, mini_agent_event_callback function, void* data, char** error) {
    return attempt(error, [&] {
        const std::lock_guard lock(required(agent, "agent").mutex);
        if (agent->unsubscribe) std::exchange(agent->unsubscribe, nullptr)();
        if (!function) return;
        agent->unsubscribe = agent->agent.subscribe([function, data](const ma::Event& event) {
            function(data, std::string(event.type()).c_str(), to_text(event.to_json()).c_str());
        });
    });
}

int mini_agent_prompt(mini_agent_t* agent, const char* text, const char* request,
                      const mini_agent_cancel_t* cancel, char** result) {
    return status_of(result, [&] {
        const InUse used(agent);
        const ma::RunResult run = prompt(used->agent, text_from(text, "text"), request_from(request),
                                         used->answer_check, token_of(cancel));
        return give_run(result, run, used->agent);
    });
}

int mini_agent_resume(mini_agent_t* agent, const char* request, const mini_agent_cancel_t* cancel,
                      char** result) {
    return status_of(result, [&] {
        const InUse used(agent);
        const ma::RunResult run =
            resume(used->agent, request_from(request), used->answer_check, token_of(cancel));
        return give_run(result, run, used->agent);
    });
}

int mini_agent_decide(mini_agent_t* agent, const char* id, const char* json, char** error) {
    return attempt(error, [&] {
        const InUse used(agent);
        decide(used->agent, text_from(id, "id"), read_answer(json));
    });
}

int mini_agent_steer(mini_agent_t* agent, const char* text, char** error) {
    return attempt(error, [&] { required(agent, "agent").agent.steer(text_from(text, "text")); });
}

int mini_agent_follow_up(mini_agent_t* agent, const char* text, char** error) {
    return attempt(error, [&] { required(agent, "agent").agent.follow_up(text_from(text, "text")); });
}

int mini_agent_abort(mini_agent_t* agent, char** error) {
    return attempt(error, [&] { required(agent, "agent").agent.abort(); });
}

int mini_agent_undo(mini_agent_t* agent, const char* request, const mini_agent_cancel_t* cancel,
                    char** result) {
    return attempt(result, [&] {
        const InUse used(agent);
        const ma::UndoOptions options = read_undo_request(request_from(request));
        give(result, json_of(value_of(used->agent.undo(options, token_of(cancel)))));
    });
}

int mini_agent_redo(mini_agent_t* agent, const char* request, const mini_agent_cancel_t* cancel,
                    char** result) {
    return attempt(result, [&] {
        const InUse used(agent);
        const ma::UndoOptions options = read_undo_request(request_from(request));
        give(result, json_of(value_of(used->agent.redo(options, token_of(cancel)))));
    });
}

int mini_agent_compact(mini_agent_t* agent, const mini_agent_cancel_t* cancel, char** result) {
    return attempt(result, [&] {
        const InUse used(agent);
        give(result, data_of(value_of(used->agent.compact(token_of(cancel)))));
    });
}

int mini_agent_get(const mini_agent_t* agent, const char* what, char** result) {
    return attempt(result,
                   [&] { give(result, fact_of(required(agent, "agent").agent, text_from(what, "what"))); });
}

// ---- Cancelling

mini_agent_cancel_t* mini_agent_cancel_new() {
    mini_agent_cancel_t* cancel = nullptr;
    attempt(nullptr, [&] { cancel = new mini_agent_cancel_t; });
    return cancel;
}

void mini_agent_cancel(const mini_agent_cancel_t* cancel) {
    if (cancel) cancel->token.cancel();
}

void mini_agent_cancel_free(mini_agent_cancel_t* cancel) { delete cancel; }
