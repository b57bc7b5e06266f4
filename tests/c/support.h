// What the tests of the C API share: checks, a scripted server on loopback, and a scratch folder.
#ifndef SUPPORT_H
#define SUPPORT_H

#define _XOPEN_SOURCE 700  // NOLINT(bugprone-reserved-identifier)

#include <stddef.h>

#include "mini_agent.h"

// ---- Running tests. Each has an empty working folder and an empty script.

#define RUN(test) run_test(#test, test)
void run_test(const char* name, void (*test)(void));

#define CHECK(condition) check((condition) != 0, #condition, "", __FILE__, __LINE__)
// The value at that JSON Pointer is the text, or has it as a part.
#define CHECK_IS(json, pointer, text) check_at(json, pointer, text, 1, __FILE__, __LINE__)
#define CHECK_HAS(json, pointer, text) check_at(json, pointer, text, 0, __FILE__, __LINE__)
// The call takes `&said`, and is to fail with a message that has the text.
#define CHECK_FAILS(call, text)                     \
    do {                                            \
        char* said = NULL;                          \
        CHECK((call) == MINI_AGENT_ERROR);          \
        CHECK_HAS(kept(said), "/error/text", text); \
    } while (0)

void check(int holds, const char* what, const char* found, const char* file, int line);
void check_at(const char* json, const char* pointer, const char* text, int is_whole, const char* file,
              int line);

// Has a string of the library's released when the test ends.
const char* kept(char* text);

void write_file(const char* path, const char* text);
// It is valid until the next call, and "" if there is no such file.
const char* file_text(const char* path);

// ---- Agents. `members` is the inside of the options' JSON, which also gets the server.

mini_agent_options_t* options_with(const char* members);
// Releases the options.
mini_agent_t* open_agent(mini_agent_options_t* options, const char* session);
// These check the status, and give the result.
const char* prompt(mini_agent_t* agent, const char* text, int status);
const char* resume(mini_agent_t* agent, int status);

// ---- The server

void start_server(void);
void stop_server(void);
const char* server_url(void);
// Each of these adds a reply to the script.
void will_say(const char* text);
void will_call(const char* tool, const char* input);
void will_refuse(int status, const char* message);
// The body of a request of this test, from 0, or "".
const char* request_body(size_t number);
// Forgets the script and the requests, and returns whether each request has had its reply, and each reply
// its request.
int reset_server(void);

void test_arguments(void);
void test_runs(void);
void test_files(void);

#endif
