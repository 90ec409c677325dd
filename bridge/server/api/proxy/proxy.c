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
    "Connection, Keep-Alive, Proxy-Connection, TE, Trailer, Transfer-Encoding, Upgrade, Expect"
/* nginx takes these as orders, such as to serve one of its own files. */
#define NGINX_ORDER_PREFIX "X-Accel-"

typedef struct {
    http_request *http;
    byte_stream *server;
    answer *answer;
    bool sends_chunks;
    bool is_replying;
    buffer upgrade; /* the server's 101, and what followed it */
} proxy;

static void proxy_free(proxy *p)
{
    byte_stream_free(p->server);
    answer_free(p->answer);
    buffer_release(&p->upgrade);
    free(p);
}

static bool may_pass_back(const char *name)
{
    return !http_list_has(HOP_HEADERS ", Content-Length", name) &&
           strncasecmp(name, NGINX_ORDER_PREFIX, strlen(NGINX_ORDER_PREFIX)) != 0;
}

static void on_answer_head(void *owner, int status, const http_field *headers, uint64_t length)
{
    proxy *p = owner;
    if (status == 101) {
        buffer_add_text(&p->upgrade, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n"
                                     "Upgrade: websocket\r\n");
        for (; headers->name; headers++) {
            if (may_pass_back(headers->name))
                buffer_printf(&p->upgrade, "%s: %s\r\n", headers->name, headers->value);
        }
        buffer_add_text(&p->upgrade, "\r\n");
        return;
    }
    for (; headers->name; headers++) {
        if (may_pass_back(headers->name))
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
    if (p->is_replying)
        http_abort(p->http);
    else
        http_reply_error(p->http, 502, "the server in the sandbox failed: %s", why);
}

static void on_server_data(void *owner, span bytes)
{
    proxy *p = owner;
    error err;
    switch (answer_feed(p->answer, bytes, &err)) {
    case ANSWER_PARTIAL:
        return;
    case ANSWER_COMPLETE:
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

void proxy_start(http_request *http, int socket,
                 char *(*pass_on)(const void *data, const http_field *header), const void *data)
{
    static const byte_stream_handlers server = {on_server_data, on_server_drain, on_server_end};
    static const answer_handlers reading = {on_answer_head, on_answer_body};
    static const http_events client = {on_client_body, on_client_body_end, on_client_drain,
                                       on_client_disconnect};
    proxy *p = xalloc(sizeof *p);
    p->http = http;
    p->server = byte_stream_new(http_loop(http), socket, &server, p);
    p->answer = answer_new(strcmp(http_method(http), "HEAD") != 0, &reading, p);
    p->sends_chunks = http_header(http, "Transfer-Encoding") != NULL;

    AUTO_BUFFER buffer head = {0};
    buffer_printf(&head, "%s %s HTTP/1.1\r\n", http_method(http), http_target(http));
    for (const http_field *header = http_headers(http); header->name; header++) {
        AUTO_FREE char *value =
            http_list_has(HOP_HEADERS, header->name) ? NULL : pass_on(data, header);
        if (value)
            buffer_printf(&head, "%s: %s\r\n", header->name, value);
    }
    if (p->sends_chunks)
        buffer_add_text(&head, "Transfer-Encoding: chunked\r\n");
    buffer_add_text(&head, websocket_requested(http)
                               ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                               : "Connection: close\r\n\r\n");
    byte_stream_write(p->server, buffer_span(&head));
    http_watch(http, &client, p);
    http_body_resume(http);
}
