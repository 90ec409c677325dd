#include "server/rendering/renderer.h"

#include "base/alloc.h"
#include "ipc/event.h"
#include "protocol/network_policy.h"
#include "server/sandboxes/egress.h"

/* Of other events than results, an error is the longest: 2 MiB, each byte of which may take six. */
#define MAX_HELD_RESULT_BYTES MIB
#define MAX_HELD_EVENT_BYTES (13 * MIB)

/* After this many, results that need the decoder are only named, so that the call ends. */
enum { MAX_FAILURES = 3 };

typedef enum { READING, SENDING, AWAITING, SKIPPING } renderer_state;

struct renderer {
    uv_loop_t *loop;
    decoder_place place;
    rendering *out;
    renderer_state state; /* as to the line that `input` begins in */
    buffer input;
    size_t searched; /* bytes of it that hold no line break */
    buffer awaited;  /* the result that the decoder has, if it is small and has had no answer yet */
    bool is_small;   /* so it is sent in one piece */
    bool is_main_result;
    bool is_holding_back;
    bool has_outlook;
    decoder_link *decoder;
    unsigned failures;
    error failure;
    void (*on_ready)(void *data);
    void *data;
};

static install_outlook outlook_of(const sandbox *s)
{
    static const install_outlook outlooks[] = {[NETWORK_REACHES_NONE] = INSTALLS_OFFLINE,
                                               [NETWORK_REACHES_SOME] = INSTALLS_RESTRICTED,
                                               [NETWORK_REACHES_MOST] = INSTALLS_POSSIBLE};
    AUTO_JSON json_t *rules = egress_lists(s, sandbox_get_settings(s)->network);
    error err;
    network_policy *policy = network_policy_new(rules, &err);
    install_outlook outlook = policy ? outlooks[network_policy_reach(policy)] : INSTALLS_UNKNOWN;
    network_policy_free(policy);
    return outlook;
}

renderer *renderer_new(uv_loop_t *loop, decoder_place place, rendering *out,
                       void (*on_ready)(void *data), void *data)
{
    renderer *r = xalloc(sizeof *r);
    *r = (renderer){loop, place, out, .on_ready = on_ready, .data = data};
    return r;
}

void renderer_free(renderer *r)
{
    if (!r)
        return;
    decoder_link_free(r->decoder);
    buffer_release(&r->input);
    buffer_release(&r->awaited);
    free(r);
}

static bool advance(renderer *r);

static void go_on(void *owner)
{
    renderer *r = owner;
    if (advance(r) && TAKE_VALUE(r->is_holding_back, false))
        r->on_ready(r->data);
}

static void add_image(renderer *r, span image)
{
    AUTO_BUFFER buffer data = {0};
    AUTO_BUFFER buffer caption = {0};
    event_string(image, "data", &data);
    event_string(image, "caption", &caption);
    bool is_jpeg = json_slice_is(json_scan_member(image, "mime_type"), "image/jpeg");
    rendering_add_result_image(r->out, is_jpeg ? "image/jpeg" : "image/png", buffer_span(&data),
                               buffer_span(&caption));
}

static void on_answer(void *owner, const frame *f)
{
    renderer *r = owner;
    if (r->state != AWAITING)
        return;
    buffer_clear(&r->awaited);
    if (f->kind == FRAME_DATA) {
        rendering_add_result_text(r->out, f->payload);
    } else if (f->kind == FRAME_JSON) {
        add_image(r, f->payload);
    } else {
        rendering_end_result(r->out, r->is_main_result);
        r->state = READING;
        go_on(r);
    }
}

static void give_up_result(renderer *r)
{
    AUTO_FREE char *note = xasprintf("[a result cannot be shown: %s]", r->failure.message);
    rendering_add_result_text(r->out, span_of(note));
    rendering_end_result(r->out, r->is_main_result);
    r->state = r->state == SENDING ? SKIPPING : READING;
}

/* A sandbox that falls asleep takes its decoder along, and the result is not to blame. */
static bool put_back_result(renderer *r)
{
    if (r->awaited.len == 0 || !r->place.sandbox || sandbox_is_ready(r->place.sandbox))
        return false;
    buffer_add(&r->awaited, SPAN("\n"));
    buffer_add(&r->awaited, buffer_span(&r->input));
    buffer_release(&r->input);
    r->input = TAKE_VALUE(r->awaited, (buffer){0});
    r->searched = 0;
    r->state = READING;
    return true;
}

static void on_failure(void *owner, const error *why)
{
    renderer *r = owner;
    r->failure = *why;
    decoder_link_free(TAKE(r->decoder));
    if (r->state == SENDING || r->state == AWAITING) {
        r->failures++;
        if (!put_back_result(r))
            give_up_result(r);
    }
    go_on(r);
}

/* `start` is all of the result, or its first MiB. */
static void begin_decoding(renderer *r, span start)
{
    static const decoder_handlers handlers = {go_on, on_answer, on_failure};
    r->state = SENDING;
    buffer_clear(&r->awaited);
    r->is_small = start.len <= MAX_HELD_RESULT_BYTES;
    r->is_main_result = span_is(json_scan_member(start, "is_main_result").text, "true");
    bool needs_svg = rendering_image_room(r->out) > 0 &&
                     (memmem(start.data, start.len, "\"svg\":", strlen("\"svg\":")) ||
                      memmem(start.data, start.len, "<svg", strlen("<svg")));
    if (r->decoder && needs_svg && !decoder_link_suits_svg(r->decoder))
        decoder_link_free(TAKE(r->decoder));
    if (r->failures >= MAX_FAILURES)
        give_up_result(r);
    else if (!r->decoder)
        r->decoder = decoder_link_new(r->loop, r->place, needs_svg, &handlers, r);
}

/* False if it has to see more of the line. */
static bool read_line(renderer *r, span line, bool is_whole)
{
    json_slice type = json_scan_member(span_head(line, KIB), "type");
    if (r->place.sandbox && json_slice_is(type, "error") && !TAKE_VALUE(r->has_outlook, true))
        rendering_set_outlook(r->out, outlook_of(r->place.sandbox));
    if (line.len > MAX_HELD_RESULT_BYTES && json_slice_is(type, "result")) {
        begin_decoding(r, line);
    } else if (line.len > MAX_HELD_EVENT_BYTES) {
        rendering_note(r->out, "[an event of over %zu MiB was left out]",
                       MAX_HELD_EVENT_BYTES / MIB);
        r->state = SKIPPING;
    } else if (is_whole) {
        if (rendering_add_event(r->out, line))
            r->state = SKIPPING;
        else
            begin_decoding(r, line);
    }
    return r->state != READING;
}

/* `last` is the end of the result, or all of it. */
static void ask(renderer *r, span last)
{
    if (r->is_small)
        buffer_add(&r->awaited, last);
    decoder_link_ask(r->decoder, rendering_image_room(r->out));
}

/* False if it has to wait for the decoder. */
static bool advance(renderer *r)
{
    while (r->state != AWAITING && r->input.len > 0) {
        const char *end = memchr(r->input.data + r->searched, '\n', r->input.len - r->searched);
        span line = {r->input.data, end ? (size_t)(end - r->input.data) : r->input.len};
        r->searched = line.len;
        if (r->state == READING && !read_line(r, line, end != NULL))
            return true;
        if (r->state == SENDING && !decoder_link_is_writable(r->decoder))
            return false;
        if (r->state == SENDING)
            decoder_link_send(r->decoder, line);
        if (r->state == SENDING && end)
            ask(r, line);
        if (end)
            r->state = r->state == SENDING ? AWAITING : READING;
        buffer_consume(&r->input, line.len + (end != NULL));
        r->searched = 0;
    }
    return r->state != AWAITING;
}

bool renderer_feed(renderer *r, span bytes)
{
    buffer_add(&r->input, bytes);
    r->is_holding_back = !advance(r);
    return !r->is_holding_back;
}
