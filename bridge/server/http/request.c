/* A request's life, and what a handler can ask about it. */
#include "base/alloc.h"
#include "server/http/internal.h"

#include <assert.h>
#include <strings.h>

static enum MHD_Result copy_header(void *head, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    buffer_append(head, name, strlen(name) + 1);
    buffer_append(head, value, strlen(value) + 1);
    return MHD_YES;
}

static void copy_head(http_request *r, const char *method)
{
    buffer_append(&r->head, method, strlen(method) + 1);
    int count =
        MHD_get_connection_values(r->connection->library, MHD_HEADER_KIND, copy_header, &r->head);
    r->headers = xalloc(((size_t)count + 1) * sizeof *r->headers);
    const char *text = r->method = r->head.data;
    for (int i = 0; i < count; i++) {
        r->headers[i].name = text += strlen(text) + 1;
        r->headers[i].value = text += strlen(text) + 1;
    }
}

void request_start(http_connection *c, const char *method)
{
    http_request *r = xalloc(sizeof *r);
    r->server = c->server;
    r->connection = c;
    r->reply.socket_fd = -1;
    r->is_adopted = MHD_get_connection_info(c->library, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
                        ->client_addr->sa_family == AF_UNIX;
    c->request = r;
    c->server->request_count++;
    copy_head(r, method);

    error err;
    if (!body_init(r, &err)) {
        http_connection_refuse(c, 400, err.message);
        request_finish(r);
    } else if (r->head.len + strlen(c->target) > HTTP_MAX_HEAD_BYTES) {
        http_reply_error(r, 431, "the request's URL and headers are longer than %d bytes",
                         HTTP_MAX_HEAD_BYTES);
    } else if (!target_parse(&r->target, c->target, &err)) {
        http_reply_error(r, 400, "%s", err.message);
    } else {
        c->server->handler(r, c->server->handler_data);
    }
}

void request_list_orphan(http_request *r)
{
    if (r->connection || r->is_listed_orphan)
        return;
    r->is_listed_orphan = true;
    STAILQ_INSERT_TAIL(&r->server->orphans, r, link);
    server_schedule_turn(r->server);
}

void request_finish(http_request *r)
{
    assert(!r->finished);
    r->finished = true;
    r->events = NULL;
    request_list_orphan(r);
}

static void request_free(http_request *r)
{
    if (r->reply.on_socket)
        r->reply.on_socket(r->reply.socket_data, r->reply.socket_fd);
    if (r->release_attachment)
        r->release_attachment(r->attachment);
    r->server->request_count--;
    target_release(&r->target);
    buffer_release(&r->head);
    buffer_release(&r->body.collected);
    buffer_release(&r->reply.headers);
    buffer_release(&r->reply.queue);
    free(r->headers);
    free(r);
}

void request_settle(http_request *r)
{
    if (r->finished || r->body.state == BODY_COLLECTED) {
        request_free(r);
        return;
    }
    r->is_listed_orphan = false;
    /* The library lets go of a reply of known length as soon as its last byte is out. */
    bool is_complete = r->reply.state == REPLY_STREAM && r->reply.sent_len == r->reply.declared_len;
    const http_events *events = TAKE(r->events);
    if (events && !is_complete && events->on_disconnect)
        events->on_disconnect(r->events_data);
}

void http_watch(http_request *request, const http_events *events, void *data)
{
    request->events = events;
    request->events_data = data;
    request_list_orphan(request);
}

bool http_is_connected(const http_request *request)
{
    return request->connection != NULL;
}

void http_attach(http_request *request, void *object, void (*release)(void *object))
{
    request->attachment = object;
    request->release_attachment = release;
}

bool http_is_adopted(const http_request *request)
{
    return request->is_adopted;
}

void http_set_subject(http_request *request, const void *subject)
{
    request->subject = subject;
}

const void *http_subject(const http_request *request)
{
    return request->subject;
}

int http_status(const http_request *request)
{
    return request->reply.status;
}

uv_loop_t *http_loop(const http_request *request)
{
    return request->server->loop;
}

const char *http_method(const http_request *request)
{
    return request->method;
}

const char *http_path(const http_request *request)
{
    return request->target.path;
}

const char *http_target(const http_request *request)
{
    return request->target.whole;
}

const http_field *http_headers(const http_request *request)
{
    return request->headers;
}

const http_field *http_queries(const http_request *request)
{
    return request->target.queries;
}

const char *http_header(const http_request *request, const char *name)
{
    for (const http_field *field = request->headers; field->name; field++) {
        if (strcasecmp(field->name, name) == 0)
            return field->value;
    }
    return NULL;
}

bool http_list_has(const char *list, const char *token)
{
    while (*(list += strspn(list, ", \t"))) {
        size_t len = strcspn(list, ", \t");
        if (len == strlen(token) && strncasecmp(list, token, len) == 0)
            return true;
        list += len;
    }
    return false;
}

bool http_header_has(const http_request *request, const char *name, const char *token)
{
    for (const http_field *field = request->headers; field->name; field++) {
        if (strcasecmp(field->name, name) == 0 && http_list_has(field->value, token))
            return true;
    }
    return false;
}

const char *http_query(const http_request *request, const char *name)
{
    for (const http_field *field = request->target.queries; field->name; field++) {
        if (strcmp(field->name, name) == 0)
            return field->value;
    }
    return NULL;
}

bool http_match(http_request *request, const char *pattern)
{
    return target_match(&request->target, pattern);
}

const char *http_param(const http_request *request, const char *name)
{
    return target_param(&request->target, name);
}
