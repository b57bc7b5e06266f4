// Runs: tools, events, hooks, other threads and typed answers.
#include "support.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

static const char* const first_result = "/messages/2/content/0";

// Gives the answer that is its data.
static void answer_with(void* data, const char* json, mini_agent_call_t* call) {
    (void)json;
    mini_agent_answer(call, data, NULL);
}

static void echo(void* data, const char* input, mini_agent_call_t* call) {
    ++*(int*)data;
    CHECK(mini_agent_progress(call, "Half way", NULL) == MINI_AGENT_OK);
    CHECK(mini_agent_answer_text(call, input, NULL) == MINI_AGENT_OK);
}

static void add_echo(mini_agent_options_t* options, int* count) {
    const char* definition =
        "{\"name\": \"echo\", \"description\": \"Repeat\", "
        "\"input_schema\": {\"type\": \"object\", \"properties\": {\"n\": {\"type\": \"integer\"}}}}";
    CHECK(mini_agent_add_tool(options, definition, echo, count, NULL) == MINI_AGENT_OK);
}

enum { log_size = 1024 };
static void log_type(void* data, const char* type, const char* event) {
    CHECK_IS(event, "/type", type);
    if (strcmp(type, "tool_output") == 0) CHECK_IS(event, "/data/text", "Half way");
    char* log = data;
    snprintf(log + strlen(log), log_size - strlen(log), "%s ", type);
}

static void options_reach_the_request(void) {
    mini_agent_t* agent =
        open_agent(options_with("\"model\": \"m\", \"system_prompt\": \"Be brief\", \"effort\": null, "
                                "\"tools\": [\"list_dir\"], \"max_tokens\": 77, "
                                "\"extra_body\": {\"top_k\": 5}"),
                   NULL);
    will_say("Hello \xC3\xA9");
    const char* result = prompt(agent, "Hi", MINI_AGENT_OK);
    CHECK_IS(result, "/text", "Hello \xC3\xA9");
    CHECK_IS(result, "/reason", "completed");
    CHECK_IS(result, "/usage/output_tokens", "2");
    CHECK(!mini_agent_json_get(result, "/error"));
    CHECK_IS(request_body(0), "/model", "m");
    CHECK_HAS(request_body(0), "/system", "Be brief");
    CHECK_IS(request_body(0), "/max_tokens", "77");
    CHECK_IS(request_body(0), "/top_k", "5");
    CHECK_IS(request_body(0), "/tools/0/name", "list_dir");
    CHECK(!mini_agent_json_get(request_body(0), "/tools/1"));
    mini_agent_close(agent, NULL);
}

static void a_tool_gets_checked_input_and_events_tell_of_it(void) {
    int count = 0;
    char log[log_size] = "";
    mini_agent_options_t* options = options_with("");
    add_echo(options, &count);
    mini_agent_t* agent = open_agent(options, NULL);
    mini_agent_on_event(agent, log_type, log, NULL);
    will_call("echo", "{\"n\": \"4\"}");
    will_call("echo", "{\"n\": \"four\"}");
    will_say("Done");
    prompt(agent, "Go", MINI_AGENT_OK);
    CHECK(count == 1);
    CHECK_IS(request_body(0), "/tools/4/description", "Repeat");
    CHECK_IS(request_body(1), "/messages/2/content/0/content", "{\"n\":4}");
    CHECK_HAS(request_body(2), "/messages/4", "expected integer");
    CHECK(strstr(log, "agent_start ") == log && strstr(log, "tool_call_start tool_output tool_call_end"));

    log[0] = '\0';
    mini_agent_on_event(agent, NULL, NULL, NULL);
    will_say("Again");
    prompt(agent, "Go on", MINI_AGENT_OK);
    CHECK(log[0] == '\0');
    mini_agent_close(agent, NULL);
}

// What the model is told if a tool, or else the approval of one, gives that answer.
static const char* result_after(const char* hook, const char* answer) {
    int count = 0;
    mini_agent_options_t* options = options_with("");
    if (hook) {
        add_echo(options, &count);
        mini_agent_set_hook(options, hook, answer_with, (void*)answer, NULL);
    } else {
        mini_agent_add_tool(options, "{\"name\": \"echo\"}", answer_with, (void*)answer, NULL);
    }
    mini_agent_t* agent = open_agent(options, NULL);
    will_call("echo", "{\"n\": 1}");
    will_say("Done");
    prompt(agent, "Go", MINI_AGENT_OK);
    mini_agent_close(agent, NULL);
    const char* result = kept(mini_agent_json_get(request_body(1), first_result));
    CHECK(reset_server());
    return result;
}

static void a_tools_bad_answer_is_an_error_for_the_model(void) {
    CHECK_IS(result_after(NULL, "{\"output\": \"No\", \"is_error\": true}"), "/is_error", "true");
    CHECK_HAS(result_after(NULL, NULL), "/content", "`json` is NULL");
    CHECK_HAS(result_after(NULL, "{\"output\": \"\xFF\"}"), "/content", "not UTF-8");
    CHECK_HAS(result_after(NULL, "{\"allow\": true}"), "/content", "one of these members: output, defer");
    CHECK_HAS(result_after(NULL, "{\"output\": \"\", \"error\": true}"), "/content",
              "`answer.error` is unknown");
}

static void only_a_clear_approval_lets_a_call_run(void) {
    CHECK_IS(result_after("approve", "{\"allow\": true}"), "/content", "{\"n\":1}");
    CHECK_HAS(result_after("approve", "{\"allow\": true, \"input\": {\"n\": 2}}"), "/content",
              "]\n{\"n\":2}");
    CHECK_IS(result_after("approve", "{\"deny\": \"Not now\"}"), "/content", "The call was denied: Not now");
    CHECK_IS(result_after("approve", "{\"output\": \"Cached\"}"), "/content", "Cached");
    CHECK_HAS(result_after("approve", "{\"allow\": true, \"defer\": true}"), "/content", "only one of");
    const char* const unclear[] = {"{\"allow\": false}",
                                   "{\"allow\": null}",
                                   "{\"allow\": \"no\"}",
                                   "{}",
                                   "yes",
                                   "{\"allow\": true, \"deny\": \"\"}"};
    for (size_t i = 0; i < sizeof unclear / sizeof *unclear; ++i)
        CHECK_HAS(result_after("approve", unclear[i]), "/content", "The call was denied");
}

static void a_failed_run_has_the_fields_of_its_error(void) {
    mini_agent_t* agent = open_agent(options_with(""), NULL);
    will_refuse(403, "Not yours");
    mini_agent_follow_up(agent, "Later", NULL);
    const char* result = prompt(agent, "Hi", MINI_AGENT_ERROR);
    CHECK_IS(result, "/reason", "error");
    CHECK_IS(result, "/error/status", "403");
    CHECK_IS(result, "/error/type", "permission_error");
    CHECK_IS(result, "/error/request_id", "req_test");
    CHECK_HAS(result, "/error/text", "Not yours (HTTP 403");
    CHECK_IS(result, "/undelivered/0/text", "Later");
    will_say("Now");
    CHECK_IS(resume(agent, MINI_AGENT_OK), "/text", "Now");
    mini_agent_close(agent, NULL);
}

// A tool that has another thread do something to its agent.
struct Meanwhile {
    mini_agent_t* agent;
    void* (*work)(void* agent);
    int waits_for_abort;
};

static void run_other_thread(void* data, const char* input, mini_agent_call_t* call) {
    (void)input;
    const struct Meanwhile* meanwhile = data;
    pthread_t thread;
    CHECK(!mini_agent_is_aborted(call));
    CHECK(pthread_create(&thread, NULL, meanwhile->work, meanwhile->agent) == 0);
    while (meanwhile->waits_for_abort && !mini_agent_is_aborted(call)) sched_yield();
    pthread_join(thread, NULL);
    mini_agent_answer_text(call, "Ok", NULL);
}

static void open_with(struct Meanwhile* meanwhile) {
    mini_agent_options_t* options = options_with("");
    mini_agent_add_tool(options, "{\"name\": \"wait\"}", run_other_thread, meanwhile, NULL);
    meanwhile->agent = open_agent(options, NULL);
    will_call("wait", "{}");
}

static void* steer_and_try_more(void* agent) {
    mini_agent_steer(agent, "Turn left", NULL);
    CHECK_FAILS(mini_agent_prompt(agent, "Hi", NULL, NULL, &said), "busy");
    CHECK_FAILS(mini_agent_close(agent, &said), "cannot be closed");
    return NULL;
}

static void another_thread_can_steer_but_not_prompt_or_close(void) {
    struct Meanwhile meanwhile = {NULL, steer_and_try_more, 0};
    open_with(&meanwhile);
    will_say("Done");
    prompt(meanwhile.agent, "Go", MINI_AGENT_OK);
    CHECK_HAS(request_body(1), "/messages", "Turn left");
    CHECK(mini_agent_close(meanwhile.agent, NULL) == MINI_AGENT_OK);
}

static void* abort_run(void* agent) {
    mini_agent_abort(agent, NULL);
    return NULL;
}

static void another_thread_can_abort(void) {
    struct Meanwhile meanwhile = {NULL, abort_run, 1};
    open_with(&meanwhile);
    CHECK_IS(prompt(meanwhile.agent, "Go", MINI_AGENT_ERROR), "/reason", "aborted");
    mini_agent_close(meanwhile.agent, NULL);
}

static void a_cancel_stops_a_run_that_has_not_begun(void) {
    mini_agent_t* agent = open_agent(options_with(""), NULL);
    mini_agent_cancel_t* cancel = mini_agent_cancel_new();
    mini_agent_cancel(cancel);
    char* result = NULL;
    CHECK(mini_agent_prompt(agent, "Go", NULL, cancel, &result) == MINI_AGENT_ERROR);
    CHECK_IS(kept(result), "/error/kind", "aborted");
    mini_agent_cancel_free(cancel);
    mini_agent_close(agent, NULL);
}

static void want_two(void* data, const char* answer, mini_agent_call_t* call) {
    (void)data;
    const int has_two = kept(mini_agent_json_get(answer, "/1")) != NULL;
    mini_agent_answer(call, has_two ? "{\"allow\": true}" : "{\"deny\": \"Name two\"}", NULL);
}

static void a_typed_answer_fits_its_schema_and_the_hosts_check(void) {
    const char* plain = "{\"answer_schema\": {\"type\": \"array\", \"items\": {\"type\": \"integer\"}}}";
    const char* bounded = "{\"answer_schema\": {\"type\": \"array\", \"minItems\": 2}}";
    char* result = NULL;
    mini_agent_t* agent = open_agent(options_with(""), NULL);
    will_say("[\"x\"]");
    will_say("[3]");
    CHECK(mini_agent_prompt(agent, "List", plain, NULL, &result) == MINI_AGENT_OK);
    CHECK_IS(kept(result), "/answer", "[3]");
    CHECK_FAILS(mini_agent_prompt(agent, "List", bounded, NULL, &said),
                "\"minItems\", which the library does not");
    mini_agent_close(agent, NULL);

    mini_agent_options_t* options = options_with("");
    mini_agent_set_hook(options, "check_answer", want_two, NULL, NULL);
    agent = open_agent(options, NULL);
    will_say("[1]");
    will_say("[1, 2]");
    CHECK(mini_agent_prompt(agent, "List", bounded, NULL, &result) == MINI_AGENT_OK);
    CHECK_IS(kept(result), "/answer", "[1,2]");
    CHECK_HAS(request_body(3), "/messages/2", "Name two");
    mini_agent_close(agent, NULL);
}

static void older_messages_are_summarised_on_request(void) {
    mini_agent_t* agent =
        open_agent(options_with("\"compaction\": {\"keep_messages\": 2, \"threshold\": 9000}"), NULL);
    static char long_answer[4000];
    memset(long_answer, 'a', sizeof long_answer - 1);
    will_say(long_answer);
    will_say("Two");
    will_say("THE SUMMARY");
    prompt(agent, "First", MINI_AGENT_OK);
    prompt(agent, "Second", MINI_AGENT_OK);
    char* result = NULL;
    CHECK(mini_agent_compact(agent, NULL, &result) == MINI_AGENT_OK);
    CHECK_IS(kept(result), "/usage/output_tokens", "2");
    mini_agent_get(agent, "messages", &result);
    CHECK_HAS(kept(result), "/0", "THE SUMMARY");
    mini_agent_get(agent, "context_size", &result);
    CHECK_IS(kept(result), "/threshold", "9000");
    mini_agent_close(agent, NULL);
}

void test_runs(void) {
    RUN(options_reach_the_request);
    RUN(a_tool_gets_checked_input_and_events_tell_of_it);
    RUN(a_tools_bad_answer_is_an_error_for_the_model);
    RUN(only_a_clear_approval_lets_a_call_run);
    RUN(a_failed_run_has_the_fields_of_its_error);
    RUN(another_thread_can_steer_but_not_prompt_or_close);
    RUN(another_thread_can_abort);
    RUN(a_cancel_stops_a_run_that_has_not_begun);
    RUN(a_typed_answer_fits_its_schema_and_the_hosts_check);
    RUN(older_messages_are_summarised_on_request);
}
