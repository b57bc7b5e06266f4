// A small coding agent in C that works in the current directory. The key and the server come from
// ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.
//
//   cc example.c -o example-c -lmini_agent
//   ./example-c "Why does the build fail?"
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "mini_agent.h"

// A tool of our own. The library checks the model's input against the schema.
static const char* const count_lines_definition =
    "{\"name\": \"count_lines\", \"description\": \"Count the lines in a file\", \"read_only\": true,"
    " \"input_schema\": {\"type\": \"object\", \"properties\": {\"path\": {\"type\": \"string\"}},"
    "                    \"required\": [\"path\"]}}";

static void count_lines(void* data, const char* input, mini_agent_call_t* call) {
    (void)data;
    char* path = mini_agent_json_get(input, "/path");
    FILE* file = fopen(path, "rb");
    mini_agent_free(path);
    if (!file) {
        mini_agent_answer(call, "{\"output\": \"Cannot open the file\", \"is_error\": true}", NULL);
        return;
    }
    long lines = 0;
    for (int c = getc(file); c != EOF && !mini_agent_is_aborted(call); c = getc(file)) lines += c == '\n';
    fclose(file);
    char text[32];
    snprintf(text, sizeof text, "%ld lines", lines);
    mini_agent_answer_text(call, text, NULL);
}

static void print(FILE* stream, const char* before, const char* json, const char* pointer,
                  const char* after) {
    char* text = mini_agent_json_get(json, pointer);
    fprintf(stream, "%s%s%s", before, text ? text : "", after);
    fflush(stream);
    mini_agent_free(text);
}

static void show(void* data, const char* type, const char* event) {
    (void)data;
    if (strcmp(type, "text_delta") == 0) print(stdout, "", event, "/data/text", "");
    if (strcmp(type, "tool_call_start") == 0) print(stderr, "\n[", event, "/data/name", "]\n");
    if (strcmp(type, "retry") == 0) print(stderr, "\n[retry] ", event, "/data/error/message", "\n");
    if (strcmp(type, "warning") == 0) print(stderr, "\n[warning] ", event, "/data/message", "\n");
}

// Cancelling is safe in a signal handler. It aborts the run, and ends any command that is running.
static mini_agent_cancel_t* interrupted;
static void interrupt(int number) {
    (void)number;
    mini_agent_cancel(interrupted);  // NOLINT(bugprone-signal-handler)
}

int main(int argc, char** argv) {
    if (argc != 2) {
        fputs("Usage: example-c PROMPT\n", stderr);
        return 2;
    }
    interrupted = mini_agent_cancel_new();
    signal(SIGINT, interrupt);

    mini_agent_options_t* options = NULL;
    mini_agent_t* agent = NULL;
    char* result = NULL;
    int status = mini_agent_options_new("{}", &options, &result);
    if (status == MINI_AGENT_OK)
        status = mini_agent_add_tool(options, count_lines_definition, count_lines, NULL, &result);
    if (status == MINI_AGENT_OK) status = mini_agent_open(options, NULL, &agent, &result);
    if (status == MINI_AGENT_OK) status = mini_agent_on_event(agent, show, NULL, &result);
    if (status == MINI_AGENT_OK) status = mini_agent_prompt(agent, argv[1], NULL, interrupted, &result);
    putchar('\n');
    if (status != MINI_AGENT_OK) print(stderr, "", result, "/error/text", "\n");

    mini_agent_free(result);
    mini_agent_close(agent, NULL);
    mini_agent_options_free(options);
    signal(SIGINT, SIG_DFL);
    mini_agent_cancel_free(interrupted);
    return status == MINI_AGENT_OK ? 0 : 1;
}
