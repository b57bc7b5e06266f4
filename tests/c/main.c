// Runs the tests of the C API, each in a scratch folder of its own.
#include "support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch[] = "/tmp/mini_agent-c-XXXXXX";
static const char* current_test;
static int has_failed;
static int passed;
static int failed;
static char* kept_strings[256];
static size_t kept_count;

void check(int holds, const char* what, const char* found, const char* file, int line) {
    if (holds) return;
    has_failed = 1;
    printf("%s:%d: in %s, expected %s\n  %.2000s\n", file, line, current_test, what, found ? found : "NULL");
}

void check_at(const char* json, const char* pointer, const char* text, int is_whole, const char* file,
              int line) {
    char* found = mini_agent_json_get(json, pointer);
    const int holds = found && (is_whole ? strcmp(found, text) == 0 : strstr(found, text) != NULL);
    check(holds, text, found ? found : json, file, line);
    mini_agent_free(found);
}

const char* kept(char* text) {
    if (kept_count == sizeof kept_strings / sizeof *kept_strings) abort();
    kept_strings[kept_count++] = text;
    return text;
}

void write_file(const char* path, const char* text) {
    FILE* file = fopen(path, "wb");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

const char* file_text(const char* path) {
    static char text[256];
    FILE* file = fopen(path, "rb");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return text;
}

mini_agent_options_t* options_with(const char* members) {
    char json[1024];
    snprintf(json, sizeof json,
             "{\"use_environment\": false, \"streaming\": false, \"base_url\": \"%s\"%s%s}", server_url(),
             *members ? ", " : "", members);
    mini_agent_options_t* options = NULL;
    char* error = NULL;
    const int status = mini_agent_options_new(json, &options, &error);
    check(status == MINI_AGENT_OK, "valid options", kept(error), __FILE__, __LINE__);
    return options;
}

mini_agent_t* open_agent(mini_agent_options_t* options, const char* session) {
    mini_agent_t* agent = NULL;
    char* error = NULL;
    const int status = mini_agent_open(options, session, &agent, &error);
    check(status == MINI_AGENT_OK, "an agent", kept(error), __FILE__, __LINE__);
    mini_agent_options_free(options);
    return agent;
}

const char* prompt(mini_agent_t* agent, const char* text, int status) {
    char* result = NULL;
    const int found = mini_agent_prompt(agent, text, NULL, NULL, &result);
    check(found == status, "another status", result, __FILE__, __LINE__);
    return kept(result);
}

const char* resume(mini_agent_t* agent, int status) {
    char* result = NULL;
    const int found = mini_agent_resume(agent, NULL, NULL, &result);
    check(found == status, "another status", result, __FILE__, __LINE__);
    return kept(result);
}

void run_test(const char* name, void (*test)(void)) {
    current_test = name;
    has_failed = 0;
    CHECK(chdir(scratch) == 0 && mkdir(name, 0700) == 0 && chdir(name) == 0);
    test();
    CHECK(reset_server());
    while (kept_count > 0) mini_agent_free(kept_strings[--kept_count]);
    failed += has_failed;
    passed += !has_failed;
}

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

int main(void) {
    if (!mkdtemp(scratch)) return 1;
    setenv("HOME", scratch, 1);
    unsetenv("XDG_STATE_HOME");
    start_server();
    test_arguments();
    test_runs();
    test_files();
    stop_server();
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    printf("c-tests: %d passed, %d failed\n", passed, failed);
    return failed == 0 ? 0 : 1;
}
