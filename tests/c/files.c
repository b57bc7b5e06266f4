// What outlives a run: sessions, pauses, files and their undo, and the sandbox.
#include "support.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const char* fact(const mini_agent_t* agent, const char* what) {
    char* result = NULL;
    CHECK(mini_agent_get(agent, what, &result) == MINI_AGENT_OK);
    return kept(result);
}

static void a_session_is_locked_while_open_and_goes_on_later(void) {
    mini_agent_options_t* options = options_with("");
    mini_agent_t* first = open_agent(options_with(""), "chats/one.jsonl");
    mini_agent_t* second = NULL;
    will_say("Noted");
    write_file("note.txt", "the attached words");
    CHECK(mini_agent_prompt(first, "Remember 42", "{\"attachments\": [\"note.txt\"]}", NULL, NULL) ==
          MINI_AGENT_OK);
    CHECK_HAS(fact(first, "session_file"), "", "chats/one.jsonl");
    CHECK_FAILS(mini_agent_open(options, "chats/one.jsonl", &second, &said), "in use");
    mini_agent_close(first, NULL);

    second = open_agent(options, "chats/one.jsonl");
    will_say("42");
    prompt(second, "Which number?", MINI_AGENT_OK);
    CHECK_HAS(request_body(1), "/messages/0", "Remember 42");
    CHECK_HAS(request_body(1), "/messages/0", "the attached words");
    CHECK_IS(fact(second, "usage"), "/output_tokens", "4");
    mini_agent_close(second, NULL);
}

// Keeps the preview with the question.
static void ask_later(void* data, const char* question, mini_agent_call_t* call) {
    (void)data;
    const char* preview = kept(mini_agent_json_get(question, "/preview"));
    mini_agent_answer(call, kept(mini_agent_json_format("{\"defer\": true, \"details\": %s}", preview)),
                      NULL);
}

static mini_agent_t* open_with_sub_agent(const char* members) {
    mini_agent_options_t* options = options_with(members);
    mini_agent_options_t* child = NULL;
    mini_agent_options_new("{\"system_prompt\": \"You help\"}", &child, NULL);
    CHECK(mini_agent_add_sub_agent(options, "delegate", "Ask a helper", child, NULL) == MINI_AGENT_OK);
    mini_agent_options_free(child);
    mini_agent_set_hook(options, "approve", ask_later, NULL, NULL);
    return open_agent(options, "chat.jsonl");
}

static void allow_waiting_call(mini_agent_t* agent) {
    const char* id = kept(mini_agent_json_get(fact(agent, "waiting"), "/0/id"));
    CHECK(mini_agent_decide(agent, id, "{\"allow\": true}", NULL) == MINI_AGENT_OK);
}

static void a_sub_agents_call_waits_for_an_approval_across_agents(void) {
    const char* members = "\"model\": \"m\", \"tools\": [\"write\"]";
    mini_agent_t* agent = open_with_sub_agent(members);
    will_call("delegate", "{\"task\": \"Write f\"}");
    will_call("write", "{\"path\": \"f\", \"content\": \"new\\n\"}");
    CHECK_IS(prompt(agent, "Go", MINI_AGENT_PAUSED), "/waiting/0/name", "delegate");
    allow_waiting_call(agent);
    const char* result = resume(agent, MINI_AGENT_PAUSED);
    CHECK(!mini_agent_json_get(result, "/error"));
    CHECK_IS(result, "/waiting/0/input/path", "f");
    CHECK_IS(result, "/waiting/0/parents/0/name", "delegate");
    CHECK_HAS(result, "/waiting/0/details", "new");
    CHECK_IS(request_body(1), "/model", "m");
    CHECK_IS(request_body(1), "/tools/0/name", "write");
    CHECK(!mini_agent_json_get(request_body(1), "/tools/1"));
    mini_agent_close(agent, NULL);

    agent = open_with_sub_agent(members);
    CHECK_FAILS(mini_agent_decide(agent, "other", "{\"allow\": true}", &said), "No call with the id");
    CHECK_FAILS(mini_agent_decide(agent, "other", "{\"defer\": true}", &said), "allow, deny, output");
    allow_waiting_call(agent);
    CHECK(strcmp(file_text("f"), "") == 0);
    will_say("Written");
    will_say("Done");
    CHECK_IS(resume(agent, MINI_AGENT_OK), "/text", "Done");
    CHECK(strcmp(file_text("f"), "new\n") == 0);
    mini_agent_close(agent, NULL);
}

static void defer(void* data, const char* input, mini_agent_call_t* call) {
    (void)data;
    (void)input;
    mini_agent_answer(call, "{\"defer\": true}", NULL);
}

static void a_tools_result_can_come_later(void) {
    mini_agent_options_t* options = options_with("");
    mini_agent_add_tool(options, "{\"name\": \"ask\"}", defer, NULL, NULL);
    mini_agent_t* agent = open_agent(options, NULL);
    will_call("ask", "{}");
    will_say("Thanks");
    const char* result = prompt(agent, "Go", MINI_AGENT_PAUSED);
    CHECK_IS(result, "/waiting/0/needs_result", "true");
    const char* id = kept(mini_agent_json_get(result, "/waiting/0/id"));
    CHECK(mini_agent_decide(agent, id, "{\"output\": \"Blue\"}", NULL) == MINI_AGENT_OK);
    resume(agent, MINI_AGENT_OK);
    CHECK_IS(request_body(1), "/messages/2/content/0/content", "Blue");
    mini_agent_close(agent, NULL);
}

static void a_command_is_undone_and_redone(void) {
    mkdir("project", 0700);
    write_file("project/f", "old\r\n");
    const char* members = "\"folder\": \"project\", \"undo\": true, \"journal\": {\"folder\": \"journal\"}";
    mini_agent_t* agent = open_agent(options_with(members), NULL);
    will_call("bash", "{\"command\": \"echo new >f; touch g\"}");
    will_say("Done");
    prompt(agent, "Change it", MINI_AGENT_OK);

    char* result = NULL;
    CHECK(mini_agent_undo(agent, "{\"dry_run\": true}", NULL, &result) == MINI_AGENT_OK);
    CHECK_IS(kept(result), "/restored", "[\"f\"]");
    CHECK_IS(result, "/removed", "[\"g\"]");
    CHECK_IS(result, "/prompt", "Change it");
    CHECK_IS(result, "/lasting_calls/0/name", "bash");
    write_file("project/f", "mine\n");
    CHECK_FAILS(mini_agent_undo(agent, NULL, NULL, &said), "changed");
    CHECK(mini_agent_undo(agent, "{\"force\": true}", NULL, &result) == MINI_AGENT_OK);
    CHECK(strcmp(file_text("project/f"), "old\r\n") == 0);
    CHECK(strcmp(file_text(kept(mini_agent_json_get(kept(result), "/copies/f"))), "mine\n") == 0);
    CHECK(mini_agent_redo(agent, NULL, NULL, NULL) == MINI_AGENT_OK);
    CHECK(strcmp(file_text("project/f"), "mine\n") == 0);
    mini_agent_close(agent, NULL);
}

static void the_sandbox_holds_a_sub_agent_too_or_nothing_runs(void) {
    mkdir("project", 0700);
    mini_agent_t* agent = open_with_sub_agent("\"folder\": \"project\", \"sandbox\": true");
    will_call("delegate", "{\"task\": \"Write\"}");
    char* result = NULL;
    const int status = mini_agent_prompt(agent, "Go", NULL, NULL, &result);
    if (status == MINI_AGENT_ERROR) {
        puts("This system cannot enforce the sandbox, so only the refusal is checked.");
        CHECK_HAS(result, "/error/text", "sandbox");
        reset_server();
    } else {
        will_call("bash", "{\"command\": \"echo in >inside; echo out >../outside\"}");
        will_say("Tried");
        will_say("Done");
        allow_waiting_call(agent);
        resume(agent, MINI_AGENT_PAUSED);
        allow_waiting_call(agent);
        resume(agent, MINI_AGENT_OK);
        CHECK(strcmp(file_text("project/inside"), "in\n") == 0);
    }
    CHECK(strcmp(file_text("outside"), "") == 0);
    mini_agent_free(result);
    mini_agent_close(agent, NULL);
}

static void the_project_context_is_that_of_the_folder(void) {
    mkdir("project", 0700);
    write_file("project/AGENTS.md", "Indent with tabs");
    mini_agent_t* agent =
        open_agent(options_with("\"folder\": \"project\", \"project_context\": true"), NULL);
    will_say("Ok");
    prompt(agent, "Go", MINI_AGENT_OK);
    CHECK_HAS(request_body(0), "/system", "Indent with tabs");
    mini_agent_close(agent, NULL);
}

void test_files(void) {
    RUN(a_session_is_locked_while_open_and_goes_on_later);
    RUN(a_sub_agents_call_waits_for_an_approval_across_agents);
    RUN(a_tools_result_can_come_later);
    RUN(a_command_is_undone_and_redone);
    RUN(the_sandbox_holds_a_sub_agent_too_or_nothing_runs);
    RUN(the_project_context_is_that_of_the_folder);
}
