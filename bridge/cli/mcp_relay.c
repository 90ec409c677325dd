#include "cli/mcp_relay.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/lines.h"
#include "command/interrupt.h"
#include "ipc/event.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

enum { MAX_REQUESTS_AT_ONCE = 64, SESSION_ID_SIZE = 33, MAX_HEADER_VALUE_BYTES = 16000 };

/* A connection, and the request that it is carrying, if any. */
typedef struct {
    mcp_relay *relay;
    client *bridge;
    pthread_t thread;
    bool has_thread;
    bool is_busy;
    atomic_bool is_cancelled;
    mcp_message request;
    const char *version;
    uint64_t number; /* in order of arrival */
    char *kernel;    /* tells one kernel from another; NULL unless the request runs a cell */
    lines reply;
    bool is_answered;
} lane;

struct mcp_relay {
    client *bridge;
    char *path;
    char *session_header;
    const char *version; /* as agreed by `initialize`, or NULL */
    uint64_t request_count;
    pthread_mutex_t mutex; /* guards is_busy, and all of a lane that is not busy */
    pthread_cond_t lane_freed;
    lane lanes[MAX_REQUESTS_AT_ONCE];
};

mcp_relay *mcp_relay_new(client *bridge, const char *scope_name, const char *template_name,
                         const char *isolation, const json_t *mounts)
{
    char session[SESSION_ID_SIZE];
    AUTO_FREE char *scope = client_escape(scope_name ? scope_name : "");
    AUTO_FREE char *template = client_escape(template_name);
    AUTO_FREE char *list = json_array_size(mounts) > 0 ? json_dumps(mounts, JSON_COMPACT) : NULL;
    AUTO_FREE char *folders = client_escape(list ?: "");
    AUTO_FREE char *kind = client_escape(isolation ?: "");
    mcp_relay *relay = xalloc(sizeof *relay);
    relay->bridge = bridge;
    relay->path =
        xasprintf("/mcp?template=%s%s%s%s%s%s%s", template, scope_name ? "&sandbox=" : "", scope,
                  list ? "&mounts=" : "", folders, isolation ? "&isolation=" : "", kind);
    relay->session_header = xasprintf("Mcp-Session-Id: %s", id_random_hex(session, sizeof session));
    pthread_mutex_init(&relay->mutex, NULL);
    pthread_cond_init(&relay->lane_freed, NULL);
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

/* A reply is one line of JSON, or an event stream in which each message is one line. */
static bool take_reply(void *data, span bytes, error *err)
{
    lane *l = data;
    buffer_add(&l->reply.pending, bytes);
    for (span line; lines_next(&l->reply, &line);) {
        span message = span_starts_with(line, "data: ") ? span_after(line, strlen("data: ")) : line;
        AUTO_BUFFER buffer refusal = {0};
        bool is_batch = span_starts_with(message, "[");
        if (is_batch || json_scan_member(message, "jsonrpc").text.data) {
            l->is_answered |= is_batch || json_scan_member(message, "id").text.data != NULL;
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

static void exchange(lane *l)
{
    AUTO_FREE char *version = header("MCP-Protocol-Version", l->version);
    AUTO_FREE char *method = header("Mcp-Method", l->request.method);
    AUTO_FREE char *encoded = mcp_header_encode(mcp_message_name(&l->request) ?: "");
    AUTO_FREE char *name = header("Mcp-Name", mcp_message_name(&l->request) ? encoded : NULL);
    client_request request = {
        .method = "POST",
        .path = l->relay->path,
        .headers = (const char *[]){"Content-Type: application/json",
                                    "Accept: application/json, text/event-stream",
                                    (MCP_CLOSE_CANCELS_HEADER ": true"), l->relay->session_header,
                                    version, method, name, NULL},
        .json = l->request.root,
        .on_data = take_reply,
        .takes_refusals = true,
        .is_cancelled = is_cancelled,
        .data = l,
    };
    error err = {.message = "the bridge gave no answer"};
    if (client_send(l->bridge, &request, &err))
        take_reply(l, SPAN("\n"), &err);
    if (!l->is_answered && !is_cancelled(l))
        mcp_relay_print(mcp_failure(&l->request, MCP_INTERNAL_ERROR, "%s", err.message));
}

/* A kernel runs one cell at a time anyway, so nothing is lost by keeping its cells in order. */
static bool must_wait(const lane *l)
{
    const lane *lanes = l->relay->lanes;
    for (const lane *other = lanes; l->kernel && other < lanes + MAX_REQUESTS_AT_ONCE; other++) {
        if (other->is_busy && other->number < l->number && other->kernel &&
            strcmp(other->kernel, l->kernel) == 0)
            return true;
    }
    return false;
}

static void *carry(void *data)
{
    lane *l = data;
    mcp_relay *relay = l->relay;
    pthread_mutex_lock(&relay->mutex);
    while (must_wait(l))
        pthread_cond_wait(&relay->lane_freed, &relay->mutex);
    pthread_mutex_unlock(&relay->mutex);

    if (!is_cancelled(l))
        exchange(l);

    pthread_mutex_lock(&relay->mutex);
    l->is_busy = false;
    pthread_cond_broadcast(&relay->lane_freed);
    pthread_mutex_unlock(&relay->mutex);
    return NULL;
}

static void clear_lane(lane *l)
{
    if (TAKE_VALUE(l->has_thread, false))
        pthread_join(l->thread, NULL);
    mcp_message_release(&l->request);
    free(TAKE(l->kernel));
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

static char *kernel_of(const mcp_message *request)
{
    if (strcmp(mcp_message_tool_name(request) ?: "", TOOL_EXEC_CELL) != 0)
        return NULL;
    const json_t *arguments = json_object_get(request->params, "arguments");
    const char *language = json_get_string(arguments, "language");
    const char *sandbox = json_get_string(arguments, "sandbox");
    return xasprintf("%s %s", language ? language : "python", sandbox ? sandbox : "");
}

/* With the mutex held. */
static bool start_in_free_lane(mcp_relay *relay, const mcp_message *request)
{
    lane *l = relay->lanes;
    while (l < relay->lanes + MAX_REQUESTS_AT_ONCE && l->is_busy)
        l++;
    if (l == relay->lanes + MAX_REQUESTS_AT_ONCE)
        return false;
    clear_lane(l);
    *l = (lane){
        .relay = relay,
        .bridge = l->bridge ? l->bridge : client_clone(relay->bridge),
        .request = *request,
        .version = request->version ?: relay->version,
        .number = relay->request_count++,
        .kernel = kernel_of(request),
    };
    json_incref(request->root);
    l->is_busy = start_thread(l);
    return l->is_busy;
}

void mcp_relay_send(mcp_relay *relay, const mcp_message *request)
{
    if (request->method && strcmp(request->method, "initialize") == 0)
        relay->version = mcp_handshake_version(json_get_string(request->params, "protocolVersion"));
    pthread_mutex_lock(&relay->mutex);
    bool has_started = start_in_free_lane(relay, request);
    pthread_mutex_unlock(&relay->mutex);
    if (!has_started)
        mcp_relay_print(mcp_failure(request, MCP_INTERNAL_ERROR,
                                    "too many requests at once; the limit is %d",
                                    MAX_REQUESTS_AT_ONCE));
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
    free(relay->path);
    free(relay->session_header);
    free(relay);
}
