// A Messages API that answers from a script, unstreamed, on one connection after another.
#include "support.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

enum { max_requests = 16 };

static int listener;
static char url[32];
static pthread_t thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // for all below
static struct {
    int status;
    char* body;
} script[max_requests];
static size_t script_size;
static char* requests[max_requests];
static size_t request_count;
static int call_count;

static void require(int holds, const char* what) {
    if (holds) return;
    perror(what);
    abort();
}

static char* read_body(FILE* connection) {
    char line[1024];
    size_t length = 0;
    while (fgets(line, sizeof line, connection) && strcmp(line, "\r\n") != 0) {
        if (strncasecmp(line, "content-length:", 15) == 0) length = strtoul(line + 15, NULL, 10);
    }
    char* body = calloc(length + 1, 1);
    require(body && fread(body, 1, length, connection) == length, "reading a request");
    return body;
}

static void respond(int connection, char* request) {
    pthread_mutex_lock(&mutex);
    require(request_count < max_requests, "too many requests");
    const int is_scripted = request_count < script_size;
    const int status = is_scripted ? script[request_count].status : 404;
    const char* body = is_scripted ? script[request_count].body : "The script has ended";
    requests[request_count++] = request;
    dprintf(connection,
            "HTTP/1.1 %d Status\r\ncontent-type: application/json\r\nrequest-id: req_test\r\n"
            "connection: close\r\ncontent-length: %zu\r\n\r\n%s",
            status, strlen(body), body);
    pthread_mutex_unlock(&mutex);
}

static void* serve(void* unused) {
    for (int connection; (connection = accept(listener, NULL, NULL)) >= 0;) {
        FILE* stream = fdopen(connection, "r");
        require(stream != NULL, "fdopen");
        respond(connection, read_body(stream));
        fclose(stream);
    }
    return unused;
}

void start_server(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, (struct sockaddr*)&address, size) == 0 && listen(listener, 8) == 0, "listening");
    require(getsockname(listener, (struct sockaddr*)&address, &size) == 0, "getsockname");
    snprintf(url, sizeof url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    require(pthread_create(&thread, NULL, serve, NULL) == 0, "pthread_create");
}

void stop_server(void) {
    shutdown(listener, SHUT_RDWR);
    pthread_join(thread, NULL);
    close(listener);
}

const char* server_url(void) { return url; }

static void add_reply(int status, char* body) {
    pthread_mutex_lock(&mutex);
    require(script_size < max_requests, "too many replies");
    script[script_size].status = status;
    script[script_size].body = body;
    ++script_size;
    pthread_mutex_unlock(&mutex);
}

#define MESSAGE_START                                                                                        \
    "{\"type\": \"message\", \"role\": \"assistant\", \"usage\": {\"input_tokens\": 10, \"output_tokens\": " \
    "2}, "

void will_say(const char* text) {
    add_reply(200, mini_agent_json_format(MESSAGE_START "\"stop_reason\": \"end_turn\", "
                                                        "\"content\": [{\"type\": \"text\", \"text\": %s}]}",
                                          text));
}

void will_call(const char* tool, const char* input) {
    char format[1024];
    snprintf(format, sizeof format,
             MESSAGE_START
             "\"stop_reason\": \"tool_use\", "
             "\"content\": [{\"type\": \"tool_use\", \"id\": \"call_%d\", \"name\": %%s, \"input\": %s}]}",
             ++call_count, input);
    add_reply(200, mini_agent_json_format(format, tool));
}

void will_refuse(int status, const char* message) {
    const char* format =
        "{\"type\": \"error\", \"error\": {\"type\": \"permission_error\", \"message\": %s}}";
    add_reply(status, mini_agent_json_format(format, message));
}

const char* request_body(size_t number) {
    pthread_mutex_lock(&mutex);
    const char* body = number < request_count ? requests[number] : "";
    pthread_mutex_unlock(&mutex);
    return body;
}

int reset_server(void) {
    pthread_mutex_lock(&mutex);
    const int was_even = request_count == script_size;
    while (script_size > 0) mini_agent_free(script[--script_size].body);
    while (request_count > 0) free(requests[--request_count]);
    pthread_mutex_unlock(&mutex);
    return was_even;
}
