#include "server/api/proxy/tunnel.h"

#include "base/alloc.h"
#include "base/buffer.h"

typedef struct tunnel tunnel;

typedef struct tunnel_end {
    tunnel *tunnel;
    byte_stream *stream;
    struct tunnel_end *other;
} tunnel_end;

struct tunnel {
    uv_loop_t *loop;
    tunnel_end client, server;
    buffer greeting;
};

static void on_data(void *owner, span bytes)
{
    tunnel_end *end = owner;
    byte_stream_write(end->other->stream, bytes);
    if (byte_stream_pending(end->other->stream) >= TUNNEL_HIGH_WATER_BYTES)
        byte_stream_pause(end->stream);
}

static void on_drain(void *owner)
{
    tunnel_end *end = owner;
    byte_stream_resume(end->other->stream);
}

static void on_end(void *owner)
{
    tunnel_end *end = owner;
    byte_stream_free(end->stream);
    byte_stream_finish(end->other->stream);
    buffer_release(&end->tunnel->greeting);
    free(end->tunnel);
}

static const byte_stream_handlers handlers = {on_data, on_drain, on_end};

static void on_socket(void *data, int fd)
{
    tunnel *t = data;
    if (fd < 0) {
        on_end(&t->server);
        return;
    }
    t->client.stream = byte_stream_new(t->loop, fd, &handlers, &t->client);
    byte_stream_write(t->client.stream, buffer_span(&t->greeting));
    byte_stream_set_handlers(t->server.stream, &handlers, &t->server);
    byte_stream_resume(t->server.stream);
}

void tunnel_start(http_request *http, byte_stream **server, span greeting)
{
    static const byte_stream_handlers while_paused = {0};
    tunnel *t = xalloc(sizeof *t);
    t->loop = http_loop(http);
    t->client = (tunnel_end){t, NULL, &t->server};
    t->server = (tunnel_end){t, TAKE(*server), &t->client};
    buffer_add(&t->greeting, greeting);
    byte_stream_pause(t->server.stream);
    byte_stream_set_handlers(t->server.stream, &while_paused, NULL);
    http_take_socket(http, on_socket, t);
}

void tunnel_join(uv_loop_t *loop, int client, int server)
{
    tunnel *t = xalloc(sizeof *t);
    t->client = (tunnel_end){t, byte_stream_new(loop, client, &handlers, &t->client), &t->server};
    t->server = (tunnel_end){t, byte_stream_new(loop, server, &handlers, &t->server), &t->client};
}
