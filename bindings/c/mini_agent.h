// mini_agent for C99, and for any language that can call C. Link with -lmini_agent. docs/c.md has an example,
// and lists the options.
//
// These rules hold for every function:
//
// - Strings are UTF-8 and end with a NUL. A string that you pass is read during the call, and stays yours.
// - A `char*` that you are given is yours, and you release it with mini_agent_free(). A `const char*` that a
//   callback gets is valid until the callback returns.
// - A pointer must not be NULL unless the comment allows it. `error` and `result` may always be NULL.
// - A function that returns `int` returns a status. After MINI_AGENT_ERROR, `*error` or `*result` is the JSON
//   {"error": {"text", "kind", "message", "status", "type", "request_id", "hint"}}, where "text" is one line
//   for a person. Otherwise `*error` is NULL. What the variable held before is overwritten.
// - Later versions add members to JSON objects, and kinds of events and errors. Ignore those that you do not
//   know. Where you pass an object, an unknown member is an error, and null means the default.
// - Callbacks run on the thread that has called the library, as a rule through mini_agent_prompt(). They must
//   return normally, so do not leave one with longjmp() or an exception.
// - There is no global state, and nothing to initialise.
#ifndef MINI_AGENT_H
#define MINI_AGENT_H

#if defined(MINI_AGENT_DETAIL_EXPORT) && defined(_WIN32)
#define MINI_AGENT_API __declspec(dllexport)
#elif defined(MINI_AGENT_DETAIL_EXPORT)
#define MINI_AGENT_API __attribute__((visibility("default")))
#else
#define MINI_AGENT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MINI_AGENT_OK = 0,
    MINI_AGENT_ERROR = 1,
    MINI_AGENT_PAUSED = 2  // only of a run: a call waits for mini_agent_decide()
};

typedef struct mini_agent_options_t mini_agent_options_t;  // what agents are made from
typedef struct mini_agent_t mini_agent_t;                  // an agent, with its session
typedef struct mini_agent_call_t mini_agent_call_t;        // a question that your callback answers
typedef struct mini_agent_cancel_t mini_agent_cancel_t;    // a flag that stops work

// ---- Strings and JSON. All four are safe from any thread.

// The version of the library that is loaded, such as "0.4.0". The string is the library's.
MINI_AGENT_API const char* mini_agent_version(void);

// Releases a string that the library has given you. `text` may be NULL.
MINI_AGENT_API void mini_agent_free(char* text);

// Gives you the value at a JSON Pointer such as "/usage/output_tokens": a string without its quotes and
// escapes, and any other value as JSON. It is NULL if the value is missing or null, or if an argument is NULL
// or not valid. A string that holds a NUL seems to end there.
MINI_AGENT_API char* mini_agent_json_get(const char* json, const char* pointer);

// Gives you `format` with each %s replaced by the next argument as a JSON string, with quotes and escapes, or
// by null for NULL. Nothing else in `format` is special. If `format` is NULL, so is the result.
MINI_AGENT_API char* mini_agent_json_format(const char* format, ...);

// ---- Options. Change them on one thread. Once they are complete, any threads may open agents from them.

// Makes options from a JSON object, which may be "{}". Release them with mini_agent_options_free().
// On failure `*options` is NULL. The environment's variables are read now.
MINI_AGENT_API int mini_agent_options_new(const char* json, mini_agent_options_t** options, char** error);

// `options` may be NULL. Agents and other options that were made from them do not need them any longer.
MINI_AGENT_API void mini_agent_options_free(mini_agent_options_t* options);

// A tool or a hook of yours. It reads `json`, and answers `call` before it returns. `data` is the pointer
// that you registered with it. That stays yours, and must be valid until every agent that has the callback is
// closed. Agents that share a callback may call it from several threads at once.
typedef void (*mini_agent_callback)(void* data, const char* json, mini_agent_call_t* call);

// Adds a tool of yours. `definition` is {"name", "description", "input_schema", "read_only"}, and needs only
// the name. With "read_only": true, undo does not scan the folder around its calls. `function` gets the
// model's input, which fits the schema's type, enum, minimum, maximum, items, properties, required and
// additionalProperties. Check any other keyword yourself. `data` may be NULL.
MINI_AGENT_API int mini_agent_add_tool(mini_agent_options_t* options, const char* definition,
                                       mini_agent_callback function, void* data, char** error);

// Adds a tool that gives the model's {"task"} to a fresh agent, which is made from a copy of `its_options`.
// The sub-agent has its parent's server, folder, sandbox and undo, and it is an error to name those. It has
// its parent's model, built-in tools and "approve" hook unless it names its own.
MINI_AGENT_API int mini_agent_add_sub_agent(mini_agent_options_t* options, const char* name,
                                            const char* description, const mini_agent_options_t* its_options,
                                            char** error);

// Sets one of these hooks. `data` may be NULL.
//   "approve"       is asked before each call runs, and gets {"id", "name", "input", "preview"}. For write
//                   and edit, the preview is a diff. Without this hook, all calls run.
//   "check_answer"  gets a typed answer, and checks the keywords of its schema that the library does not.
MINI_AGENT_API int mini_agent_set_hook(mini_agent_options_t* options, const char* name,
                                       mini_agent_callback function, void* data, char** error);

// ---- Inside a tool or a hook. `call` is the library's, and is valid until the callback returns.

// Answers the call, on the callback's thread. A later answer replaces an earlier one. If the last was refused
// or there was none, a tool has failed, an approval is denied, and a check ends the run with an error.
//
//   Answer                                      Meaning                          From
//   {"output": "text"}                          the result for the model         a tool, "approve"
//   {"allow": true}                             the call runs; the answer holds  "approve", "check_answer"
//   {"deny": "reason"}                          the model is told why not        "approve", "check_answer"
//   {"defer": true}                             the run pauses                   a tool, "approve"
//
// "output" may have "is_error", "stop", "details" and "images": [{"media_type", "data"}] beside it, with the
// data in base64. "defer" may have "details", which are saved with the question. An approval's "allow" may
// have another "input".
MINI_AGENT_API int mini_agent_answer(mini_agent_call_t* call, const char* json, char** error);

// The same as mini_agent_answer() with {"output": text}.
MINI_AGENT_API int mini_agent_answer_text(mini_agent_call_t* call, const char* text, char** error);

// Sends a tool_output event. Only a tool may call this, on its own thread.
MINI_AGENT_API int mini_agent_progress(mini_agent_call_t* call, const char* text, char** error);

// Returns 1 if the run has been aborted or its time is up, and otherwise 0, also for NULL. A callback that
// works or waits for long should ask now and then. It is safe from any thread.
MINI_AGENT_API int mini_agent_is_aborted(const mini_agent_call_t* call);

// ---- Agents. These are safe from any thread and from inside a callback. An agent does one thing at a time:
// during a run, each function that has a `cancel`, and mini_agent_decide(), fail with the kind "busy".

// Makes an agent. Release it with mini_agent_close(). On failure `*agent` is NULL. `session` is the path of
// the file that holds its history, which is made if it is missing, and is locked until the agent is closed.
// With NULL, the history is in memory.
MINI_AGENT_API int mini_agent_open(const mini_agent_options_t* options, const char* session,
                                   mini_agent_t** agent, char** error);

// Releases the agent, which may be NULL, and ends its background jobs. During a run it fails with the kind
// "busy", and the agent stays open. No other thread may begin to use the agent meanwhile.
MINI_AGENT_API int mini_agent_close(mini_agent_t* agent, char** error);

// Gets an event, as {"type", "data", "timestamp"}, and its type once more for quick choosing.
typedef void (*mini_agent_event_callback)(void* data, const char* type, const char* event);

// Has `function` called with each event, in place of an earlier one, or for NULL has none called. `data` may
// be NULL. It stays yours, and must be valid until it has been replaced and the current run has returned.
MINI_AGENT_API int mini_agent_on_event(mini_agent_t* agent, mini_agent_event_callback function, void* data,
                                       char** error);

// Sends the prompt, and runs the model's calls until it is done. It blocks. `request` is NULL, or has
// "attachments", a list of paths, or "answer_schema", the JSON Schema of a typed answer. `cancel` may be
// NULL. `*result` is {"reason", "text", "answer", "usage", "waiting", "undelivered"}, with "error" if the run
// has failed. It has only "error" if an argument was bad.
MINI_AGENT_API int mini_agent_prompt(mini_agent_t* agent, const char* text, const char* request,
                                     const mini_agent_cancel_t* cancel, char** result);

// Goes on without a new prompt, after a pause, an error, an abort or a crash. It is otherwise like
// mini_agent_prompt(). If the prompt asked for a typed answer, give its "answer_schema" again.
MINI_AGENT_API int mini_agent_resume(mini_agent_t* agent, const char* request,
                                     const mini_agent_cancel_t* cancel, char** result);

// Saves the answer to a call that waits, in any process that opens the session. `id` is from "waiting", and
// `json` has "allow", "deny" or "output", as for mini_agent_answer(). It runs nothing, so resume next.
MINI_AGENT_API int mini_agent_decide(mini_agent_t* agent, const char* id, const char* json, char** error);

// Queues text for the model's next turn, and cancels the follow-ups that are waiting. It never blocks.
MINI_AGENT_API int mini_agent_steer(mini_agent_t* agent, const char* text, char** error);

// Queues text for when the run would otherwise end. It never blocks.
MINI_AGENT_API int mini_agent_follow_up(mini_agent_t* agent, const char* text, char** error);

// Ends the current run within about 100 ms, and does nothing if there is none. It never blocks.
MINI_AGENT_API int mini_agent_abort(mini_agent_t* agent, char** error);

// Takes back the newest prompt, with what its calls have changed in files. It needs the option "undo",
// blocks, and is whole or changes nothing. `request` is NULL, or has "dry_run" or "force". `cancel` may be
// NULL. `*result` is {"prompt", "restored", "removed", "kept", "gone", "spared", "conflicts", "copies",
// "lasting_calls", "warnings"}.
MINI_AGENT_API int mini_agent_undo(mini_agent_t* agent, const char* request,
                                   const mini_agent_cancel_t* cancel, char** result);

// Takes back the newest undo, in the same way. It works until the next prompt.
MINI_AGENT_API int mini_agent_redo(mini_agent_t* agent, const char* request,
                                   const mini_agent_cancel_t* cancel, char** result);

// Summarises the older messages now, and blocks. `cancel` may be NULL. `*result` is the data of a compaction
// event.
MINI_AGENT_API int mini_agent_compact(mini_agent_t* agent, const mini_agent_cancel_t* cancel, char** result);

// Gives you one of these as JSON in `*result`:
//   "messages"      what the model sees, in the form of the Messages API
//   "waiting"       [{"id", "name", "input", "needs_result", "is_decided", "folder", "details", "parents"}]
//   "usage"         the tokens that the whole session has cost
//   "context_size"  {"tokens", "threshold"}
//   "session_file"  its path, or null. It changes if another program overwrites the file
MINI_AGENT_API int mini_agent_get(const mini_agent_t* agent, const char* what, char** result);

// ---- Cancelling. Unlike mini_agent_abort(), this also stops a run that has not begun yet.

// Makes a flag that is not set, on any thread. Release it with mini_agent_cancel_free(), once no other thread
// or signal handler uses it. It is NULL only if memory has run out.
MINI_AGENT_API mini_agent_cancel_t* mini_agent_cancel_new(void);

// Sets the flag for good, which aborts all work that is given it. It is safe from any thread, and inside a
// signal handler. For NULL it does nothing.
MINI_AGENT_API void mini_agent_cancel(const mini_agent_cancel_t* cancel);

// `cancel` may be NULL.
MINI_AGENT_API void mini_agent_cancel_free(mini_agent_cancel_t* cancel);

#ifdef __cplusplus
}
#endif
#endif
