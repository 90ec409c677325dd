/* The answer is parsed and framed anew, never passed on as it came, so the server cannot put a
 * second answer on a connection that the client, or a proxy in front, goes on using. */
#include "server/api/proxy/proxy.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "server/api/proxy/answer.h"
#include "server/api/proxy/tunnel.h"
#include "server/http/websocket.h"

#include <strings.h>

/* These describe one connection, not the message. */
#define HOP_HEADERS                                                                                \
    "Connection, Keep-Alive, Proxy-Connection, TE, Trailer, Transfer-Encoding, Upgrade, "          \
    "Expect, " PROXY_HOPS_HEADER
/* nginx takes these as orders, such as to serve one of its own files. */
#define NGINX_ORDER_PREFIX "X-Accel-"

typedef struct {
    http_request *http;
    byte_stream *server;
    answer *answer;
    bool sends_chunks;
    bool is_replying;
    const proxy_hop_handlers *hop; /* NULL unless the server is another node */
    void *hop_data;
    bool has_sent_all, is_closing, is_complete;
    buffer upgrade; /* the server's 101, and what followed it */
} proxy;

static void proxy_free(proxy *p)
{
    if (p->hop)
        p->hop->on_end(p->hop_data, p->server != NULL,
                       p->is_complete && p->has_sent_all && !p->is_closing &&
                           byte_stream_pending(p->server) == 0);
    else
        byte_stream_free(p->server);
    answer_free(p->answer);
    buffer_release(&p->upgrade);
    free(p);
}

static bool may_pass_back(proxy *p, const http_field *header)
{
    const char *name = header->name;
    p->is_closing |= strcasecmp(name, "Connection") == 0 && http_list_has(header->value, "close");
    return !http_list_has(HOP_HEADERS ", Content-Length", name) &&
           (p->hop ? p->hop->on_header(p->hop_data, header)
                   : strncasecmp(name, NGINX_ORDER_PREFIX, strlen(NGINX_ORDER_PREFIX)) != 0);
}

static void on_answer_head(void *owner, int status, const http_field *headers, uint64_t length)
{
    proxy *p = owner;
    if (status == 101) {
        buffer_add_text(&p->upgrade, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n"
                                     "Upgrade: websocket\r\n");
        for (; headers->name; headers++) {
            if (may_pass_back(p, headers))
                buffer_printf(&p->upgrade, "%s: %s\r\n", headers->name, headers->value);
        }
        buffer_add_text(&p->upgrade, "\r\n");
        return;
    }
    for (; headers->name; headers++) {
        if (may_pass_back(p, headers))
            http_add_header(p->http, headers->name, headers->value);
    }
    p->is_replying = true;
    http_stream_begin(p->http, status, NULL, length);
}

static void on_answer_body(void *owner, span bytes)
{
    proxy *p = owner;
    if (!p->is_replying) {
        buffer_add(&p->upgrade, bytes);
        return;
    }
    http_stream_write(p->http, bytes);
    if (http_stream_full(p->http))
        byte_stream_pause(p->server);
}

static void fail(proxy *p, const char *why)
{
    if (p->is_replying) {
        http_abort(p->http);
    } else if (p->hop) {
        http_add_header(p->http, "Retry-After", "1");
        http_reply_error(
            p->http, 503,
            "the node that had the request was lost before it answered, so the request "
            "may or may not have been carried out");
    } else {
        http_reply_error(p->http, 502, "the server in the sandbox failed: %s", why);
    }
}

static void on_server_data(void *owner, span bytes)
{
    proxy *p = owner;
    error err;
    switch (answer_feed(p->answer, bytes, &err)) {
    case ANSWER_PARTIAL:
        return;
    case ANSWER_COMPLETE:
        p->is_complete = true;
        http_stream_end(p->http);
        break;
    case ANSWER_UPGRADED:
        if (websocket_requested(p->http))
            tunnel_start(p->http, &p->server, buffer_span(&p->upgrade));
        else
            fail(p, "it switched protocols without being asked to");
        break;
    case ANSWER_BROKEN:
        fail(p, err.message);
        break;
    }
    proxy_free(p);
}

static void on_server_end(void *owner)
{
    on_server_data(owner, SPAN(""));
}

static void on_server_drain(void *owner)
{
    proxy *p = owner;
    http_body_resume(p->http);
}

static void on_client_body(void *data, span bytes)
{
    proxy *p = data;
    AUTO_BUFFER buffer chunk = {0};
    if (p->sends_chunks) {
        buffer_printf(&chunk, "%zx\r\n", bytes.len);
        buffer_add(&chunk, bytes);
        buffer_add_text(&chunk, "\r\n");
        bytes = buffer_span(&chunk);
    }
    byte_stream_write(p->server, bytes);
    if (byte_stream_pending(p->server) >= TUNNEL_HIGH_WATER_BYTES)
        http_body_pause(p->http);
}

/* The last chunk is an empty one. */
static void on_client_body_end(void *data)
{
    ((proxy *)data)->has_sent_all = true;
    on_client_body(data, SPAN(""));
}

static void on_client_drain(void *data)
{
    proxy *p = data;
    byte_stream_resume(p->server);
}

static void on_client_disconnect(void *data)
{
    proxy *p = data;
    http_abort(p->http);
    proxy_free(p);
}

static const byte_stream_handlers server_handlers = {on_server_data, on_server_drain,
                                                     on_server_end};

static proxy *proxy_new(http_request *http, buffer *head)
{
    static const answer_handlers reading = {on_answer_head, on_answer_body};
    proxy *p = xalloc(sizeof *p);
    p->http = http;
    p->answer = answer_new(strcmp(http_method(http), "HEAD") != 0, &reading, p);
    p->sends_chunks = http_header(http, "Transfer-Encoding") != NULL;
    buffer_printf(head, "%s %s HTTP/1.1\r\n", http_method(http), http_target(http));
    return p;
}

static void send_request(proxy *p, buffer *head, span body)
{
    static const http_events client = {on_client_body, on_client_body_end, on_client_drain,
                                       on_client_disconnect};
    if (p->sends_chunks)
        buffer_add_text(head, "Transfer-Encoding: chunked\r\n");
    buffer_add_text(head, websocket_requested(p->http)
                              ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                          : p->hop ? "\r\n"
                                   : "Connection: close\r\n\r\n");
    buffer_add(head, body);
    byte_stream_write(p->server, buffer_span(head));
    http_watch(p->http, &client, p);
    http_body_resume(p->http);
}

void proxy_start(http_request *http, int socket,
                 char *(*pass_on)(const void *data, const http_field *header), const void *data)
{
    AUTO_BUFFER buffer head = {0};
    proxy *p = proxy_new(http, &head);
    p->server = byte_stream_new(http_loop(http), socket, &server_handlers, p);
    for (const http_field *header = http_headers(http); header->name; header++) {
        AUTO_FREE char *value =
            http_list_has(HOP_HEADERS, header->name) ? NULL : pass_on(data, header);
        if (value)
            buffer_printf(&head, "%s: %s\r\n", header->name, value);
    }
    send_request(p, &head, SPAN(""));
}

/* A line break that the library has let into a header must not start another at the next node. */
void proxy_write_headers(buffer *out, const http_request *http)
{
    for (const http_field *header = http_headers(http); header->name; header++) {
        if (!http_list_has(HOP_HEADERS ", Content-Length", header->name) &&
            (http_is_adopted(http) || strcasecmp(header->name, PROXY_NODE_HEADER) != 0) &&
            !strpbrk(header->name, " \t\r\n") && !strpbrk(header->value, "\r\n"))
            buffer_printf(out, "%s: %s\r\n", header->name, header->value);
    }
}

void proxy_forward(http_request *http, byte_stream *node, const char *lines, const span *body,
                   const proxy_hop_handlers *handlers, void *data)
{
    AUTO_BUFFER buffer head = {0};
    proxy *p = proxy_new(http, &head);
    p->server = node;
    p->hop = handlers;
    p->hop_data = data;
    p->has_sent_all = body != NULL;
    p->sends_chunks = p->sends_chunks && !body;
    byte_stream_set_handlers(node, &server_handlers, p);
    buffer_add_text(&head, lines);
    proxy_write_headers(&head, http);
    const char *declared = http_header(http, "Content-Length");
    if (body || declared)
        buffer_printf(&head, "Content-Length: %llu\r\n",
                      body ? body->len : strtoull(declared, NULL, 10));
    send_request(p, &head, body ? *body : SPAN(""));
}
