#include "core/output.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/utf8.h"
#include "core/outbox.h"
#include "jupyter/spool_writer.h"
#include "jupyter/stream_content.h"

#include <pthread.h>
#include <sys/timerfd.h>

enum {
    /* Agents expect an event per print or flush, which a cell gets until it has made this many. */
    EAGER_MESSAGES = 32,
    COALESCE_MS = 10,
    /* A notebook that is saved has an output for each message, so its lines wait for more. */
    NOTEBOOK_LINE_MS = 50,
    /* An unfinished line waits longer, as it is most often the first half of a print. */
    UNFINISHED_LINE_MS = 200,
    /* From here on text is cut at the next line end, before the spool cuts it anywhere. */
    PREFERRED_TEXT_LEN = SPOOL_TEXT_MAX_LEN - 4096,
    MAX_PAYLOAD_LEN = MESSAGE_MAX_BYTES - 4 * MESSAGE_MAX_HEADER_BYTES,
};

static const char *const stream_names[STREAM_COUNT] = {"stdout", "stderr"};

/* The spool's open record. */
typedef struct {
    bool open;
    bool flushed;
    stream_kind stream;
    int64_t opened_ms;
} pending_text;

struct output {
    pthread_mutex_t lock;
    outbox outbox;
    const capture *pipes;
    spool_writer *spool;
    buffer cell;     /* the header of the parent subshell's latest */
    buffer borrower; /* or empty */
    bool cell_runs;
    bool is_for_agent;
    pending_text text;
    buffer text_parent;
    buffer split_character[STREAM_COUNT]; /* the start of one whose rest is still to come */
    int eager_left;
    int timer_fd;
    bool timer_armed;
};

static void flush_outbox(void *box)
{
    outbox_flush(box);
}

output *output_new(const publisher *iopub, const capture *pipes, int spool_fd, error *err)
{
    spool_writer *spool = spool_writer_new(spool_fd, err);
    if (!spool)
        return NULL;
    int timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer_fd < 0) {
        error_errno(err, errno, "make the output timer");
        spool_writer_free(spool);
        return NULL;
    }
    output *o = xalloc(sizeof *o);
    *o = (output){.outbox.iopub = *iopub, .pipes = pipes, .spool = spool, .timer_fd = timer_fd};
    spool_writer_before_waiting(spool, flush_outbox, &o->outbox);
    pthread_mutex_init(&o->lock, NULL);
    return o;
}

void output_free(output *o)
{
    if (!o)
        return;
    spool_writer_free(o->spool);
    buffer_release(&o->cell);
    buffer_release(&o->borrower);
    buffer_release(&o->text_parent);
    outbox_release(&o->outbox);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        buffer_release(&o->split_character[stream]);
    fd_close(&o->timer_fd);
    pthread_mutex_destroy(&o->lock);
    free(o);
}

static span parent_or_usual(const output *o, span parent)
{
    return parent.len ? parent : buffer_span(o->borrower.len ? &o->borrower : &o->cell);
}

static void arm_timer(output *o)
{
    if (o->timer_armed)
        return;
    o->timer_armed = true;
    timerfd_settime(o->timer_fd, 0,
                    &(struct itimerspec){.it_value.tv_nsec = COALESCE_MS * NS_PER_MS}, NULL);
}

static void send_message(output *o, const char *type, uint64_t sequence, const message_parts *parts)
{
    if (outbox_send(&o->outbox, type, sequence, parts))
        arm_timer(o);
}

static void send_text_prefix(output *o, size_t len)
{
    span text = spool_writer_text(o->spool);
    buffer_add(&o->split_character[o->text.stream], span_after(text, len));
    uint64_t sequence = spool_writer_close_text(o->spool, len);
    o->text.open = false;
    if (len == 0)
        return;
    AUTO_BUFFER buffer content = {0};
    stream_content_write(&content, stream_names[o->text.stream], span_head(text, len));
    if (outbox_send_stream(&o->outbox, sequence, buffer_span(&o->text_parent),
                           buffer_span(&content)))
        arm_timer(o);
}

static void send_text(output *o)
{
    if (o->text.open)
        send_text_prefix(o, utf8_whole_len(spool_writer_text(o->spool)));
}

/* Leaves a record of this parent and stream open, with room for at least one byte. */
static void open_text(output *o, span given_parent, stream_kind stream)
{
    span parent = parent_or_usual(o, given_parent);
    if (o->text.open && o->text.stream == stream &&
        span_equal(parent, buffer_span(&o->text_parent)) &&
        spool_writer_text(o->spool).len < SPOOL_TEXT_MAX_LEN)
        return;
    send_text(o);
    buffer_clear(&o->text_parent);
    buffer_add(&o->text_parent, parent);
    spool_writer_open_text(o->spool, stream_names[stream], parent);
    o->text = (pending_text){.open = true, .stream = stream, .opened_ms = clock_monotonic_ms()};
    spool_writer_add_text(o->spool, buffer_span(&o->split_character[stream]));
    buffer_clear(&o->split_character[stream]);
    arm_timer(o);
}

/* Takes only what is there now, so that a child that never stops writing cannot hold us here. */
static void drain_pipes(output *o)
{
    captured_bytes pending[STREAM_COUNT];
    size_t count = capture_pending(o->pipes, pending);
    for (size_t i = 0; i < count; i++) {
        for (size_t left = pending[i].len, taken = 1; left > 0 && taken > 0; left -= taken) {
            open_text(o, SPAN(""), pending[i].stream);
            taken = spool_writer_add_from_pipe(o->spool, pending[i].fd, left);
        }
    }
}

static void add_text(output *o, span parent, stream_kind stream, span text)
{
    while (text.len > 0) {
        open_text(o, parent, stream);
        text = span_after(text, spool_writer_add_text(o->spool, text));
    }
}

static bool text_ends_line(const output *o)
{
    span text = spool_writer_text(o->spool);
    return text.len > 0 && text.data[text.len - 1] == '\n';
}

static void send_text_if_eager(output *o)
{
    if (!o->text.open || o->eager_left == 0)
        return;
    o->eager_left--;
    send_text(o);
}

static void settle(output *o)
{
    drain_pipes(o);
    send_text(o);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (o->split_character[stream].len == 0)
            continue;
        open_text(o, SPAN(""), stream);
        send_text_prefix(o, spool_writer_text(o->spool).len);
    }
}

void output_write(output *o, span parent, stream_kind stream, span text, bool ends_print)
{
    if (text.len == 0)
        return;
    pthread_mutex_lock(&o->lock);
    drain_pipes(o);
    add_text(o, parent, stream, text);
    if (ends_print && o->is_for_agent)
        send_text_if_eager(o);
    if (o->text.open && spool_writer_text(o->spool).len >= PREFERRED_TEXT_LEN && text_ends_line(o))
        send_text(o);
    pthread_mutex_unlock(&o->lock);
}

void output_flush(output *o)
{
    pthread_mutex_lock(&o->lock);
    drain_pipes(o);
    o->text.flushed = true;
    send_text_if_eager(o);
    pthread_mutex_unlock(&o->lock);
}

void output_settle(output *o)
{
    pthread_mutex_lock(&o->lock);
    settle(o);
    outbox_flush(&o->outbox);
    pthread_mutex_unlock(&o->lock);
}

void output_hold(output *o, bool holding)
{
    pthread_mutex_lock(&o->lock);
    o->outbox.holding = holding;
    pthread_mutex_unlock(&o->lock);
}

void output_begin_cell(output *o, span header, bool is_for_agent)
{
    pthread_mutex_lock(&o->lock);
    drain_pipes(o);
    send_text(o);
    buffer_clear(&o->borrower);
    buffer_clear(&o->cell);
    buffer_add(&o->cell, header);
    o->cell_runs = true;
    o->is_for_agent = is_for_agent;
    o->eager_left = EAGER_MESSAGES;
    pthread_mutex_unlock(&o->lock);
}

void output_end_cell(output *o)
{
    pthread_mutex_lock(&o->lock);
    settle(o);
    /* An agent is answered only after `idle`, so all can leave with that, in one burst. */
    if (!o->is_for_agent)
        outbox_flush(&o->outbox);
    o->cell_runs = false;
    pthread_mutex_unlock(&o->lock);
}

void output_borrow(output *o, span header)
{
    pthread_mutex_lock(&o->lock);
    if (!o->cell_runs && o->borrower.len == 0) {
        drain_pipes(o);
        buffer_add(&o->borrower, header);
        o->is_for_agent = false;
    }
    pthread_mutex_unlock(&o->lock);
}

void output_give_back(output *o, span header)
{
    pthread_mutex_lock(&o->lock);
    drain_pipes(o);
    send_text(o);
    if (span_equal(header, buffer_span(&o->borrower)))
        buffer_clear(&o->borrower);
    pthread_mutex_unlock(&o->lock);
}

void output_get_parent(output *o, buffer *header)
{
    pthread_mutex_lock(&o->lock);
    buffer_add(header, parent_or_usual(o, SPAN("")));
    pthread_mutex_unlock(&o->lock);
}

static void mark_omission(output *o, const char *type, const message_parts *parts)
{
    AUTO_BUFFER buffer marker = {0};
    buffer_printf(&marker,
                  "[cellbridge: one %s message of %zu bytes and %zu buffers was left out; the "
                  "limits are %zu MiB and %d buffers]\n",
                  type, message_parts_len(parts), parts->buffer_count, MESSAGE_MAX_BYTES / MIB,
                  MESSAGE_MAX_BUFFERS);
    output_write(o, parts->parent, STREAM_STDERR, buffer_span(&marker), true);
}

void output_publish(output *o, const char *type, const message_parts *parts)
{
    if (message_parts_len(parts) > MAX_PAYLOAD_LEN || parts->buffer_count > MESSAGE_MAX_BUFFERS) {
        mark_omission(o, type, parts);
        return;
    }
    pthread_mutex_lock(&o->lock);
    drain_pipes(o);
    send_text(o);
    message_parts child = *parts;
    child.parent = parent_or_usual(o, parts->parent);
    bool stored;
    uint64_t sequence = spool_writer_add(o->spool, type, &child, &stored);
    child.content_stays = sequence > 0 && !stored;
    send_message(o, type, sequence, &child);
    if (!stored)
        spool_writer_await(o->spool);
    pthread_mutex_unlock(&o->lock);
}

void output_status(output *o, span parent, const char *state)
{
    AUTO_BUFFER buffer content = {0};
    buffer_printf(&content, "{\"execution_state\":\"%s\"}", state);
    pthread_mutex_lock(&o->lock);
    send_message(o, "status", 0,
                 &(message_parts){.parent = parent, .content = buffer_span(&content)});
    pthread_mutex_unlock(&o->lock);
}

void output_get_fds(const output *o, int fds[OUTPUT_FD_COUNT])
{
    fds[0] = capture_ready_fd(o->pipes);
    fds[1] = o->timer_fd;
    fds[2] = channel_fd(o->outbox.iopub.iopub);
}

static void on_timer(output *o)
{
    o->timer_armed = false;
    if (!o->text.open)
        return;
    int64_t patience_ms = !text_ends_line(o) ? UNFINISHED_LINE_MS
                          : o->is_for_agent  ? 0
                                             : NOTEBOOK_LINE_MS;
    if (o->text.flushed || clock_monotonic_ms() - o->text.opened_ms >= patience_ms)
        send_text(o);
    else
        arm_timer(o);
}

void output_service(output *o)
{
    pthread_mutex_lock(&o->lock);
    drain_pipes(o);
    uint64_t expirations;
    if (read(o->timer_fd, &expirations, sizeof expirations) > 0) {
        on_timer(o);
        outbox_flush(&o->outbox);
    }
    channel_serve(o->outbox.iopub.iopub);
    pthread_mutex_unlock(&o->lock);
}
