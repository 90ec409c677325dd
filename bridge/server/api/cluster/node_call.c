#include "server/api/cluster/node_call.h"

#include "base/alloc.h"
#include "server/api/proxy/answer.h"
#include "server/api/proxy/proxy.h"

enum { MAX_BODY_BYTES = 64 * MIB };

typedef struct {
    uv_timer_t timer;
    unsigned references; /* the timer's, and that of a dial */
    buffer bytes;        /* of the request, and then of the answer */
    node_link *link;
    answer *reader;
    int status;
    node_answered done;
    void *data;
} call;

static void call_unref(call *c)
{
    if (--c->references > 0)
        return;
    answer_free(c->reader);
    buffer_release(&c->bytes);
    free(c);
}

static void on_closed(uv_handle_t *timer)
{
    call_unref(timer->data);
}

static void finish(call *c, answer_progress progress)
{
    int socket = progress == ANSWER_UPGRADED ? node_link_duplicate(c->link) : -1;
    if (c->link)
        node_link_return(TAKE(c->link), progress == ANSWER_COMPLETE ? LINK_REUSABLE : LINK_SPENT);
    uv_close((uv_handle_t *)&c->timer, on_closed);
    int status = progress == ANSWER_BROKEN ? 0 : c->status;
    TAKE(c->done)(c->data, &(node_answer){status, buffer_span(&c->bytes), socket});
}

static void on_timeout(uv_timer_t *timer)
{
    finish(timer->data, ANSWER_BROKEN);
}

static void on_head(void *owner, int status, const http_field *headers, uint64_t length)
{
    (void)headers, (void)length;
    ((call *)owner)->status = status;
}

static void on_body(void *owner, span bytes)
{
    buffer_add(&((call *)owner)->bytes, bytes);
}

static void on_data(void *owner, span bytes)
{
    call *c = owner;
    answer_progress progress =
        c->bytes.len > MAX_BODY_BYTES ? ANSWER_BROKEN : answer_feed(c->reader, bytes, NULL);
    if (progress != ANSWER_PARTIAL)
        finish(c, progress);
}

static void on_end(void *owner)
{
    finish(owner, ANSWER_BROKEN);
}

static void on_lent(void *data, node_link *l, const error *err)
{
    static const byte_stream_handlers handlers = {on_data, .on_end = on_end};
    call *c = data;
    if (l && c->done) {
        c->link = l;
        byte_stream_set_handlers(node_link_stream(l), &handlers, c);
        byte_stream_write(node_link_stream(l), buffer_span(&c->bytes));
        buffer_clear(&c->bytes);
    } else if (l) {
        node_link_return(l, LINK_SPENT);
    } else if (err && c->done) {
        uv_timer_start(&c->timer, on_timeout, 0, 0);
    }
    call_unref(c);
}

bool node_call_is_own(const http_request *http)
{
    return http_is_adopted(http) && http_header(http, PROXY_NODE_HEADER);
}

static void write_request(buffer *out, const node_request *request)
{
    buffer_printf(out, "%s %s HTTP/1.1\r\n", request->method, request->target);
    if (request->on_behalf_of)
        proxy_write_headers(out, request->on_behalf_of);
    else
        buffer_add_text(out, "Host: node\r\n" PROXY_NODE_HEADER ": true\r\n");
    buffer_add_text(out, request->upgrades ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                                           : PROXY_HOPS_HEADER ": " HOPS_END "\r\n");
    buffer_printf(out, "Content-Length: %zu\r\n\r\n", request->body.len);
    buffer_add(out, request->body);
}

void node_call(uv_loop_t *loop, links *all, const char *node, const node_request *request,
               node_answered done, void *data)
{
    static const answer_handlers reading = {on_head, on_body};
    call *c = xalloc(sizeof *c);
    *c = (call){
        .references = 2, .reader = answer_new(true, &reading, c), .done = done, .data = data};
    write_request(&c->bytes, request);
    uv_timer_init(loop, &c->timer);
    c->timer.data = c;
    uv_timer_start(&c->timer, on_timeout, request->timeout_ms, 0);
    links_borrow(all, node, on_lent, c);
}
