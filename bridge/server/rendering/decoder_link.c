#include "server/rendering/decoder_link.h"

#include "base/alloc.h"
#include "base/json_scan.h"
#include "protocol/decoder.h"
#include "server/sandboxes/lifecycle.h"

/* The decoder stops itself sooner. This is for one that is frozen, or has been taken over. */
enum { SILENCE_MS = (DECODER_TIMEOUT_S + 10) * 1000 };
/* A server that crashes leaves its temporary sandbox to this deadline. */
enum { TEMPORARY_TIMEOUT_S = 10 * 60 };
#define HIGH_WATER_BYTES MIB

typedef enum { LINK_CREATING, LINK_GREETING, LINK_OPEN, LINK_ABANDONED } link_state;

struct decoder_link {
    link_state state;
    decoder_place place;
    bool is_temporary;
    sandbox *temporary;
    bool needs_svg;
    bool draws_svg;
    peer *peer;
    uv_timer_t timer;
    error failure; /* what the timer reports */
    const decoder_handlers *handlers;
    void *owner;
};

static void on_timer(uv_timer_t *timer)
{
    decoder_link *link = timer->data;
    link->handlers->on_failure(link->owner, &link->failure);
}

static void expect_answer(decoder_link *link)
{
    error_format(&link->failure, ERR_TIMEOUT, "the decoder did not answer in time");
    uv_timer_start(&link->timer, on_timer, SILENCE_MS, 0);
}

static void fail(decoder_link *link, const error *why)
{
    peer_free(TAKE(link->peer));
    link->failure = *why;
    uv_timer_start(&link->timer, on_timer, 0, 0);
}

static void make_sandbox(decoder_link *link);

static void on_close(void *owner, const error *why)
{
    decoder_link *link = owner;
    if (link->state == LINK_GREETING && !link->is_temporary)
        make_sandbox(link);
    else
        fail(link, why);
}

static void on_drain(void *owner)
{
    decoder_link *link = owner;
    if (link->state == LINK_OPEN)
        link->handlers->on_writable(link->owner);
}

static void on_greeting(decoder_link *link, span greeting)
{
    link->draws_svg = span_is(json_scan_member(greeting, "draws_svg").text, "true");
    if (link->needs_svg && !decoder_link_suits_svg(link)) {
        make_sandbox(link);
        return;
    }
    link->state = LINK_OPEN;
    link->handlers->on_writable(link->owner);
}

static void on_frame(void *owner, frame *f)
{
    decoder_link *link = owner;
    error err;
    if (f->kind == FRAME_ERROR) {
        frame_error(f, &err);
        on_close(link, &err);
    } else if (link->state == LINK_GREETING) {
        on_greeting(link, f->payload);
    } else {
        if (f->kind == FRAME_END)
            uv_timer_stop(&link->timer);
        link->handlers->on_frame(link->owner, f);
    }
}

static void open_in(decoder_link *link, sandbox *s)
{
    static const peer_handlers handlers = {on_frame, on_drain, on_close,
                                           .max_frame_len = DECODER_MAX_FRAME_BYTES};
    error err;
    link->state = LINK_GREETING;
    int socket = sandbox_connect(s, SANDBOX_SUPERVISOR, &err);
    if (socket < 0) {
        on_close(link, &err);
        return;
    }
    link->peer = peer_new(link->timer.loop, socket, &handlers, link);
    peer_widen(link->peer);
    peer_send(link->peer, FRAME_JSON, SPAN("{\"op\":\"" OP_DECODE "\"}"));
    expect_answer(link);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void destroy(decoder_link *link)
{
    peer_free(link->peer);
    if (link->temporary)
        lifecycle_kill(link->temporary, NULL, NULL);
    sandbox_unref(link->temporary);
    uv_close((uv_handle_t *)&link->timer, on_timer_closed);
}

static void on_created(void *data, sandbox *s, const error *err)
{
    decoder_link *link = data;
    link->temporary = s ? sandbox_ref(s) : NULL;
    if (link->state == LINK_ABANDONED) {
        destroy(link);
    } else if (s) {
        open_in(link, s);
    } else {
        link->state = LINK_GREETING;
        fail(link, err);
        error_prefix(&link->failure, "make a sandbox to decode it in");
    }
}

static void make_sandbox(decoder_link *link)
{
    const decoder_place *place = &link->place;
    peer_free(TAKE(link->peer));
    uv_timer_stop(&link->timer);
    link->state = LINK_CREATING;
    link->is_temporary = true;
    AUTO_JSON json_t *labels = json_pack("{s:s}", "cellbridge", "decoder");
    AUTO_JSON json_t *network = json_pack("{s:b}", "internet", false);
    sandbox_order order = {
        .settings = {.isolation = place->sandbox ? sandbox_get_settings(place->sandbox)->isolation
                                                 : place->isolation,
                     .names_isolation = place->sandbox || place->names_isolation,
                     .expiry = SANDBOX_EXPIRY_KILL,
                     .no_checkpoints = true,
                     .metadata = labels,
                     .network = network},
        .timeout_s = TEMPORARY_TIMEOUT_S,
    };
    scope_create(place->scope, &order, on_created, link);
}

decoder_link *decoder_link_new(uv_loop_t *loop, decoder_place place, bool needs_svg,
                               const decoder_handlers *handlers, void *owner)
{
    decoder_link *link = xalloc(sizeof *link);
    *link = (decoder_link){
        .place = place, .needs_svg = needs_svg, .handlers = handlers, .owner = owner};
    uv_timer_init(loop, &link->timer);
    link->timer.data = link;
    if (place.sandbox && sandbox_is_ready(place.sandbox))
        open_in(link, place.sandbox);
    else
        make_sandbox(link);
    return link;
}

void decoder_link_free(decoder_link *link)
{
    if (link && link->state == LINK_CREATING)
        link->state = LINK_ABANDONED;
    else if (link)
        destroy(link);
}

bool decoder_link_is_writable(const decoder_link *link)
{
    return link->state == LINK_OPEN && link->peer && peer_pending(link->peer) < HIGH_WATER_BYTES;
}

bool decoder_link_suits_svg(const decoder_link *link)
{
    return link->draws_svg || link->is_temporary;
}

void decoder_link_send(decoder_link *link, span bytes)
{
    peer_send(link->peer, FRAME_DATA, bytes);
    expect_answer(link);
}

void decoder_link_ask(decoder_link *link, size_t image_room)
{
    AUTO_JSON json_t *order = json_pack("{s:I}", "images", (json_int_t)image_room);
    peer_send_json(link->peer, FRAME_END, order);
    expect_answer(link);
}
