#include "cli/mcp_relay.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/lines.h"
#include "cli/interrupt.h"
#include "ipc/event.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

enum { MAX_REQUESTS_AT_ONCE = 64, SESSION_ID_SIZE = 33, MAX_HEADER_VALUE_BYTES = 200 };

/* A connection, and the request that it is carrying, if any. */
typedef struct {
    mcp_relay *relay;
    client *bridge;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_busy;
    atomic_bool is_cancelled;
    mcp_message request;
    buffer unsent;
    lines reply;
    bool has_left;
    bool is_answered;
} lane;

struct mcp_relay {
    client *bridge;
    char *path;
    char *session_header;
    sem_t request_left;
    lane lanes[MAX_REQUESTS_AT_ONCE];
};

mcp_relay *mcp_relay_new(client *bridge, const char *scope_name, const char *template_name)
{
    char session[SESSION_ID_SIZE];
    AUTO_FREE char *scope = client_escape(scope_name ? scope_name : "");
    AUTO_FREE char *template = client_escape(template_name);
    mcp_relay *relay = xalloc(sizeof *relay);
    relay->bridge = bridge;
    relay->path = xasprintf("/mcp?sandbox=%s&template=%s", scope, template);
    relay->session_header = xasprintf("Mcp-Session-Id: %s", id_random_hex(session, sizeof session));
    sem_init(&relay->request_left, 0, 0);
    return relay;
}

static void print_line(span line)
{
    flockfile(stdout);
    fwrite(line.data, 1, line.len, stdout);
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
}

void mcp_relay_print(json_t *message)
{
    AUTO_BUFFER buffer text = {0};
    json_write(&text, message);
    json_decref(message);
    print_line(buffer_span(&text));
}

static void report_left(lane *l)
{
    if (!TAKE_VALUE(l->has_left, true))
        sem_post(&l->relay->request_left);
}

static ssize_t read_request(void *data, char *out, size_t capacity, error *err)
{
    (void)err;
    lane *l = data;
    span part = span_head(buffer_span(&l->unsent), capacity);
    memcpy(out, part.data, part.len);
    buffer_consume(&l->unsent, part.len);
    if (l->unsent.len == 0)
        report_left(l);
    return (ssize_t)part.len;
}

/* A reply is one line of JSON, or an event stream in which each message is one line. */
static bool take_reply(void *data, span bytes, error *err)
{
    lane *l = data;
    buffer_add(&l->reply.pending, bytes);
    for (span line; lines_next(&l->reply, &line);) {
        span message = span_starts_with(line, "data: ") ? span_after(line, strlen("data: ")) : line;
        AUTO_BUFFER buffer refusal = {0};
        if (json_scan_member(message, "jsonrpc").text.data) {
            l->is_answered |= json_scan_member(message, "id").text.data != NULL;
            print_line(message);
        } else if (event_string(message, "message", &refusal)) {
            return error_set(err, ERR_INTERNAL, "%s", buffer_string(&refusal));
        }
    }
    return true;
}

static bool is_cancelled(void *data)
{
    const lane *l = data;
    return l->is_cancelled || interrupt_is_pending(NULL);
}

/* A header with no value is not sent, and then the bridge says what was wrong. */
static char *header(const char *name, const char *value)
{
    bool fits =
        value && strcspn(value, "\r\n") == strlen(value) && strlen(value) < MAX_HEADER_VALUE_BYTES;
    return xasprintf("%s:%s", name, fits ? value : "");
}

static void *carry(void *data)
{
    lane *l = data;
    AUTO_FREE char *version = header("MCP-Protocol-Version", l->request.version);
    AUTO_FREE char *method = header("Mcp-Method", l->request.method);
    AUTO_FREE char *name = header("Mcp-Name", mcp_message_tool_name(&l->request));
    client_request request = {
        .method = "POST",
        .path = l->relay->path,
        .headers = (const char *[]){"Content-Type: application/json",
                                    "Accept: application/json, text/event-stream",
                                    l->relay->session_header, version, method, name, NULL},
        .stream = {read_request, (int64_t)l->unsent.len},
        .on_data = take_reply,
        .takes_refusals = true,
        .is_cancelled = is_cancelled,
        .data = l,
    };
    error err = {.message = "the bridge gave no answer"};
    if (client_send(l->bridge, &request, &err))
        take_reply(l, SPAN("\n"), &err);
    report_left(l);
    if (!l->is_answered && !is_cancelled(l))
        mcp_relay_print(mcp_failure(&l->request, MCP_INTERNAL_ERROR, "%s", err.message));
    l->is_busy = false;
    return NULL;
}

static void clear_lane(lane *l)
{
    if (TAKE_VALUE(l->has_thread, false))
        pthread_join(l->thread, NULL);
    mcp_message_release(&l->request);
    buffer_release(&l->unsent);
    lines_release(&l->reply);
}

/* Signals must reach the main thread, to wake it from reading standard input. */
static bool start_thread(lane *l)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    l->has_thread = pthread_create(&l->thread, NULL, carry, l) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return l->has_thread;
}

void mcp_relay_send(mcp_relay *relay, mcp_message *request)
{
    lane *l = relay->lanes;
    while (l < relay->lanes + MAX_REQUESTS_AT_ONCE && l->is_busy)
        l++;
    if (l == relay->lanes + MAX_REQUESTS_AT_ONCE) {
        mcp_relay_print(mcp_failure(request, MCP_INTERNAL_ERROR, "over %d requests at once",
                                    MAX_REQUESTS_AT_ONCE));
        return;
    }
    clear_lane(l);
    *l = (lane){
        .relay = relay,
        .bridge = l->bridge ? l->bridge : client_clone(relay->bridge),
        .is_busy = true,
        .request = TAKE_VALUE(*request, (mcp_message){0}),
    };
    json_write(&l->unsent, l->request.root);
    if (start_thread(l)) {
        TEMP_FAILURE_RETRY(sem_wait(&relay->request_left));
        return;
    }
    l->is_busy = false;
    mcp_relay_print(mcp_failure(&l->request, MCP_INTERNAL_ERROR, "could not start a thread"));
}

void mcp_relay_cancel(mcp_relay *relay, const json_t *id)
{
    for (lane *l = relay->lanes; l < relay->lanes + MAX_REQUESTS_AT_ONCE; l++) {
        if (json_equal(l->request.id, id))
            l->is_cancelled = true;
    }
}

void mcp_relay_free(mcp_relay *relay)
{
    for (lane *l = relay->lanes; l < relay->lanes + MAX_REQUESTS_AT_ONCE; l++) {
        clear_lane(l);
        client_release(&l->bridge);
    }
    const char *headers[] = {relay->session_header, NULL};
    error err;
    if (!client_is_private(relay->bridge) &&
        !client_send(relay->bridge, &(client_request){"DELETE", "/mcp", .headers = headers}, &err))
        fprintf(stderr, "cellbridge mcp: end the session: %s\n", err.message);
    sem_destroy(&relay->request_left);
    free(relay->path);
    free(relay->session_header);
    free(relay);
}
