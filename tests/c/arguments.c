// Bad arguments, and the helpers for JSON.
#include "support.h"

#include <string.h>

static void say_nothing(void* data, const char* json, mini_agent_call_t* call) {
    (void)data;
    (void)json;
    (void)call;
}

static void a_bad_option_is_named(void) {
    static const char* const cases[][2] = {
        {"{\"modle\": \"m\"}", "`options.modle` is unknown; use one of model, "},
        {"{\"budget\": {\"token\": 1}}", "`options.budget.token` is unknown"},
        {"{\"sandbox\": {\"writeable\": []}}", "`options.sandbox.writeable` is unknown"},
        {"{\"sandbox\": \"yes\"}", "`options.sandbox` must be a JSON object"},
        {"{\"max_turns\": \"3\"}", "`options.max_turns` must be a whole number"},
        {"{\"max_turns\": -1}", "`options.max_turns` must be a whole number"},
        {"{\"max_tokens\": 4294967297}", "`options.max_tokens` must be a whole number from 0 to 2147483647"},
        {"{\"timeout\": 1e300}", "`options.timeout` must be a number of seconds"},
        {"{\"undo\": 1}", "`options.undo` must be true or false"},
        {"{\"headers\": {\"a\": 1}}", "`options.headers.a` must be a string"},
        {"{\"tools\": [\"read\", 1]}", "`options.tools[1]` must be a string"},
        {"{\"tools\": [\"grep\"]}", "\"grep\", which is not built in"},
        {"{\"folder\": \"a\\u0000b\"}", "`options.folder` must be a path without a NUL"},
        {"[]", "`options` must be a JSON object"},
        {"{\"model\": }", "The text is not JSON (at byte 11)"},
        {"", "The text is not JSON"},
        {"{\"model\": \"\xE9t\xE9\"}", "`json` is not UTF-8: invalid UTF-8 byte at index 12"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
        mini_agent_options_t* options = (mini_agent_options_t*)&i;
        CHECK_FAILS(mini_agent_options_new(cases[i][0], &options, &said), cases[i][1]);
        CHECK(options == NULL);
    }
}

static void an_error_does_not_repeat_a_key(void) {
    mini_agent_options_t* options = NULL;
    char* error = NULL;
    CHECK(mini_agent_options_new("{\"api_key\": \"sk-secret", &options, &error) == MINI_AGENT_ERROR);
    CHECK_IS(kept(error), "/error/kind", "invalid_argument");
    CHECK(!strstr(error, "secret"));
}

static void json_that_nests_deeply_is_refused(void) {
    static char deep[200001];
    memset(deep, '[', 100000);
    memset(deep + 100000, ']', 100000);
    mini_agent_options_t* options = NULL;
    CHECK_FAILS(mini_agent_options_new(deep, &options, &said), "deep");
}

static void a_null_pointer_is_named(void) {
    mini_agent_options_t* options = options_with("");
    mini_agent_options_t* no_options = NULL;
    mini_agent_t* no_agent = NULL;
    CHECK_FAILS(mini_agent_options_new(NULL, &no_options, &said), "`json` is NULL");
    CHECK_FAILS(mini_agent_options_new("{}", NULL, &said), "`options` is NULL");
    CHECK_FAILS(mini_agent_add_tool(NULL, "{}", say_nothing, NULL, &said), "`options` is NULL");
    CHECK_FAILS(mini_agent_add_tool(options, NULL, say_nothing, NULL, &said), "`definition` is NULL");
    CHECK_FAILS(mini_agent_add_tool(options, "{}", NULL, NULL, &said), "`function` is NULL");
    CHECK_FAILS(mini_agent_add_sub_agent(options, NULL, "", options, &said), "`name` is NULL");
    CHECK_FAILS(mini_agent_add_sub_agent(options, "a", NULL, options, &said), "`description` is NULL");
    CHECK_FAILS(mini_agent_add_sub_agent(options, "a", "", NULL, &said), "`its_options` is NULL");
    CHECK_FAILS(mini_agent_set_hook(options, NULL, say_nothing, NULL, &said), "`name` is NULL");
    CHECK_FAILS(mini_agent_set_hook(options, "approve", NULL, NULL, &said), "`function` is NULL");
    CHECK_FAILS(mini_agent_answer(NULL, "{}", &said), "`call` is NULL");
    CHECK_FAILS(mini_agent_answer_text(NULL, "", &said), "`call` is NULL");
    CHECK_FAILS(mini_agent_progress(NULL, "", &said), "`call` is NULL");
    CHECK_FAILS(mini_agent_open(NULL, NULL, &no_agent, &said), "`options` is NULL");
    CHECK_FAILS(mini_agent_open(options, NULL, NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_on_event(NULL, NULL, NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_prompt(NULL, "Hi", NULL, NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_resume(NULL, NULL, NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_decide(NULL, "", "", &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_steer(NULL, "", &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_follow_up(NULL, "", &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_abort(NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_undo(NULL, NULL, NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_redo(NULL, NULL, NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_compact(NULL, NULL, &said), "`agent` is NULL");
    CHECK_FAILS(mini_agent_get(NULL, "usage", &said), "`agent` is NULL");

    mini_agent_t* agent = open_agent(options, NULL);
    CHECK_FAILS(mini_agent_prompt(agent, NULL, NULL, NULL, &said), "`text` is NULL");
    CHECK_FAILS(mini_agent_decide(agent, NULL, "{}", &said), "`id` is NULL");
    CHECK_FAILS(mini_agent_decide(agent, "id", NULL, &said), "`json` is NULL");
    CHECK_FAILS(mini_agent_steer(agent, NULL, &said), "`text` is NULL");
    CHECK_FAILS(mini_agent_follow_up(agent, NULL, &said), "`text` is NULL");
    CHECK_FAILS(mini_agent_get(agent, NULL, &said), "`what` is NULL");
    CHECK(mini_agent_prompt(agent, NULL, NULL, NULL, NULL) == MINI_AGENT_ERROR);
    mini_agent_close(agent, NULL);

    CHECK(mini_agent_close(NULL, NULL) == MINI_AGENT_OK && !mini_agent_is_aborted(NULL));
    mini_agent_options_free(NULL);
    mini_agent_cancel(NULL);
    mini_agent_cancel_free(NULL);
    mini_agent_free(NULL);
}

static void other_bad_arguments_are_named_and_send_nothing(void) {
    mini_agent_options_t* options = options_with("");
    CHECK_FAILS(mini_agent_add_tool(options, "{}", say_nothing, NULL, &said), "`definition.name` is missing");
    CHECK_FAILS(mini_agent_add_tool(options, "{\"schema\": {}}", say_nothing, NULL, &said),
                "`definition.schema`");
    CHECK(mini_agent_add_tool(options, "{\"name\": \"a\"}", say_nothing, NULL, NULL) == MINI_AGENT_OK);
    CHECK_FAILS(mini_agent_add_tool(options, "{\"name\": \"a\"}", say_nothing, NULL, &said),
                "already a tool");
    CHECK_FAILS(mini_agent_add_sub_agent(options, "b", "", options, &said), "has its parent's `streaming`");
    CHECK_FAILS(mini_agent_set_hook(options, "aprove", say_nothing, NULL, &said), "\"aprove\" is unknown");

    mini_agent_t* agent = open_agent(options, NULL);
    CHECK_FAILS(mini_agent_prompt(agent, "caf\xE9", NULL, NULL, &said), "`text` is not UTF-8");
    CHECK_FAILS(mini_agent_prompt(agent, "Hi", "{\"schema\": {}}", NULL, &said),
                "`request.schema` is unknown");
    CHECK_FAILS(mini_agent_prompt(agent, "Hi", "{\"attachments\": [\"gone\"]}", NULL, &said),
                "Cannot attach gone");
    CHECK_FAILS(mini_agent_undo(agent, "{\"dryrun\": true}", NULL, &said), "`request.dryrun` is unknown");
    CHECK_FAILS(mini_agent_get(agent, "all", &said), "\"all\" is unknown");
    mini_agent_close(agent, NULL);

    options = options_with("\"folder\": \"gone\"");
    CHECK_FAILS(mini_agent_open(options, NULL, &agent, &said), "gone, which is not a folder");
    CHECK(agent == NULL);
    mini_agent_options_free(options);
}

static void text_stays_text_in_json(void) {
    const char* odd = "a \"b\" \\ %s \n\x01 \xC3\xA9";
    const char* json = kept(mini_agent_json_format("{\"a\": [%s, %s], \"b\": \"5%\"}", odd, NULL));
    CHECK(strcmp(json, "{\"a\": [\"a \\\"b\\\" \\\\ %s \\n\\u0001 \xC3\xA9\", null], \"b\": \"5%\"}") == 0);

    json = kept(mini_agent_json_format("{\"a\": [%s, null], \"b\": {\"c\": 1}}", odd));
    CHECK_IS(json, "/a/0", odd);
    CHECK_IS(json, "/b", "{\"c\":1}");
    const char* const no_values[] = {"/a/1", "/a/2", "/a/x", "/c", "a", "/a/99999999999999999999999", NULL};
    for (size_t i = 0; i < sizeof no_values / sizeof *no_values; ++i)
        CHECK(!mini_agent_json_get(json, no_values[i]));
    CHECK(!mini_agent_json_get("{", "") && !mini_agent_json_get(NULL, "") && !mini_agent_json_format(NULL));
}

void test_arguments(void) {
    RUN(a_bad_option_is_named);
    RUN(an_error_does_not_repeat_a_key);
    RUN(json_that_nests_deeply_is_refused);
    RUN(a_null_pointer_is_named);
    RUN(other_bad_arguments_are_named_and_send_nothing);
    RUN(text_stays_text_in_json);
}
