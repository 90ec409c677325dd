#include "init/commands/audience.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "init/deadline.h"
#include "ipc/frame.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    FULL_BACKLOG = 256 * KIB,
    MAX_BACKLOG = 8 * MIB,
    MAX_UNHEARD = MIB,
    /* A full backlog, a socket's buffer and the window of gVisor's relay, with room to spare. */
    MAX_ON_ITS_WAY = 2 * MIB,
    STALL_MS = 1000,
    RETURN_MS = 10 * 1000,
};

typedef enum { READER_LISTENING, READER_LEAVING, READER_GONE } reader_state;

typedef struct {
    int socket;
    reader_state state;
    bool is_resumable;
    int64_t deadline_ms;
    buffer backlog; /* frames */
    int64_t progress_ms;
} reader;

struct audience {
    pid_t pid;
    reader readers[AUDIENCE_MAX_READERS];
    size_t count;
    history output;
    int64_t heard;         /* the position up to which some reader has been given it */
    size_t resumable;      /* such readers that have not said goodbye, present or not */
    int64_t return_due_ms; /* of the last to be cut off */
    json_t *end;           /* the last event, once there is one */
    bool end_heard;
};

audience *audience_new(pid_t pid)
{
    audience *a = xalloc(sizeof *a);
    a->pid = pid;
    return a;
}

static void trim_output(audience *a)
{
    if (a->resumable > 0)
        history_trim(&a->output, 0, MAX_UNHEARD + MAX_ON_ITS_WAY);
    else
        history_trim(&a->output, a->heard, MAX_UNHEARD);
}

static void note_leave(audience *a, const reader *r)
{
    if (!r->is_resumable)
        return;
    if (recv(r->socket, &(char){0}, 1, MSG_DONTWAIT) != 1) {
        a->return_due_ms = clock_monotonic_ms() + RETURN_MS;
    } else if (a->resumable > 0) {
        a->resumable--;
        trim_output(a);
    }
}

static void close_reader(audience *a, size_t index)
{
    fd_close(&a->readers[index].socket);
    buffer_release(&a->readers[index].backlog);
    a->readers[index] = a->readers[--a->count];
}

void audience_free(audience *a)
{
    if (!a)
        return;
    while (a->count > 0)
        close_reader(a, 0);
    buffer_release(&a->output.pieces);
    json_decref(a->end);
    free(a);
}

static void queue_frame(reader *r, frame_kind kind, span payload)
{
    if (r->backlog.len == 0)
        r->progress_ms = clock_monotonic_ms();
    frame_header header = {(uint32_t)payload.len, kind, 0};
    buffer_append(&r->backlog, &header, sizeof header);
    buffer_add(&r->backlog, payload);
    if (kind == FRAME_END || kind == FRAME_ERROR)
        r->state = READER_LEAVING;
}

static void dismiss(reader *r, const error *why)
{
    AUTO_BUFFER buffer payload = {0};
    frame_encode_error(&payload, why);
    queue_frame(r, FRAME_ERROR, buffer_span(&payload));
}

static void queue_event(reader *r, span event, int64_t position)
{
    if (r->is_resumable)
        queue_frame(r, FRAME_DATA, (span){(const char *)&position, sizeof position});
    queue_frame(r, FRAME_JSON, event);
}

static void queue_output(reader *r, output_channel channel, span bytes, int64_t position)
{
    static const char *const names[] = {"stdout", "stderr", "pty"};
    AUTO_BUFFER buffer event = {0};
    buffer_printf(&event, "{\"event\":{\"data\":{\"%s\":\"", names[channel]);
    base64_encode(&event, bytes);
    buffer_add_text(&event, "\"}}}");
    queue_event(r, buffer_span(&event), position);
}

static void queue_end(audience *a, reader *r)
{
    AUTO_BUFFER buffer event = {0};
    json_write(&event, a->end);
    queue_frame(r, FRAME_JSON, buffer_span(&event));
    queue_frame(r, FRAME_END, SPAN("{}"));
    a->end_heard = true;
}

static void queue_history(reader *r, history_cursor cursor, int64_t from)
{
    output_channel channel;
    span bytes;
    for (int64_t at = cursor.position; history_next(&cursor, &channel, &bytes);
         from = at = cursor.position) {
        if (at > from) {
            AUTO_FREE char *marker =
                xasprintf("[cellbridge: %" PRId64
                          " bytes of output were left out while nobody was reading]\n",
                          at - from);
            queue_output(r, channel == CHANNEL_PTY ? CHANNEL_PTY : CHANNEL_STDERR, span_of(marker),
                         at);
        }
        queue_output(r, channel, bytes, cursor.position);
    }
}

void audience_admit(audience *a, audience_ticket ticket)
{
    if (a->count == AUDIENCE_MAX_READERS) {
        error err;
        error_set(&err, ERR_BUSY, "a command can have at most %d readers", AUDIENCE_MAX_READERS);
        frame_send_error(ticket.socket, &err);
        close(ticket.socket);
        return;
    }
    reader *r = &a->readers[a->count++];
    *r = (reader){.socket = ticket.socket,
                  .is_resumable = ticket.is_resumable,
                  .deadline_ms = ticket.deadline_ms};
    a->resumable += ticket.is_resumable && !ticket.resumes;
    int64_t from = ticket.resumes ? ticket.position : a->heard;
    AUTO_FREE char *start = xasprintf("{\"event\":{\"start\":{\"pid\":%d}}}", a->pid);
    queue_event(r, span_of(start), from);
    queue_history(r, history_seek(&a->output, from, ticket.resumes ? SIZE_MAX : MAX_UNHEARD), from);
    a->heard = a->output.end;
    trim_output(a);
    if (a->end)
        queue_end(a, r);
}

void audience_publish(audience *a, output_channel channel, span bytes)
{
    int64_t end = a->output.end + (int64_t)bytes.len;
    for (reader *r = a->readers; r < a->readers + a->count; r++) {
        if (r->state != READER_LISTENING)
            continue;
        if (r->backlog.len < MAX_BACKLOG) {
            queue_output(r, channel, bytes, end);
            a->heard = end;
        } else {
            dismiss(r, &(error){ERR_BUSY, "this reader fell too far behind another reader of the "
                                          "same command; connect again to follow it from now"});
        }
    }
    if (a->heard == end && a->resumable == 0)
        history_pass(&a->output, bytes.len);
    else
        history_add(&a->output, channel, bytes);
    trim_output(a);
}

/* The wording is that of Go's os package, which E2B's users see and match. */
static json_t *end_event(int wait_status)
{
    bool exited = WIFEXITED(wait_status);
    int code = exited ? WEXITSTATUS(wait_status) : -1;
    AUTO_FREE char *status = exited ? xasprintf("exit status %d", code)
                                    : xasprintf("signal: %s", strsignal(WTERMSIG(wait_status)));
    for (char *letter = status; *letter; letter++)
        *letter = (char)tolower(*letter);
    return json_pack("{s:{s:{s:i,s:b,s:s,s:s*}}}", "event", "end", "exitCode", code, "exited",
                     exited, "status", status, "error", code == 0 ? NULL : status);
}

void audience_publish_end(audience *a, int wait_status)
{
    a->end = end_event(wait_status);
    for (reader *r = a->readers; r < a->readers + a->count; r++) {
        if (r->state == READER_LISTENING)
            queue_end(a, r);
    }
}

/* The moment from which more output may be taken, as things stand. */
static int64_t room_from_ms(const audience *a)
{
    size_t ready = 0, full = 0;
    int64_t all_stalled_ms = 0;
    for (const reader *r = a->readers; r < a->readers + a->count; r++) {
        if (r->state != READER_LISTENING)
            continue;
        if (r->backlog.len < FULL_BACKLOG) {
            ready++;
            continue;
        }
        full++;
        if (r->progress_ms + STALL_MS > all_stalled_ms)
            all_stalled_ms = r->progress_ms + STALL_MS;
    }
    if (full + ready == 0 && a->output.end - a->heard >= MAX_UNHEARD / 2)
        return a->return_due_ms;
    return full > 0 && ready == 0 ? DEADLINE_NEVER : all_stalled_ms;
}

bool audience_has_room(const audience *a, int64_t *recheck_ms)
{
    int64_t from_ms = room_from_ms(a);
    bool has_room = deadline_has_passed(from_ms);
    *recheck_ms = has_room ? DEADLINE_NEVER : from_ms;
    for (const reader *r = a->readers; r < a->readers + a->count; r++) {
        if (r->state == READER_LISTENING)
            *recheck_ms = deadline_sooner(*recheck_ms, r->deadline_ms);
    }
    return has_room;
}

void audience_postpone(audience *a, int64_t by_ms)
{
    for (reader *r = a->readers; r < a->readers + a->count; r++)
        deadline_postpone(&r->deadline_ms, by_ms);
}

bool audience_is_empty(const audience *a)
{
    return a->count == 0;
}

bool audience_has_news(const audience *a)
{
    return a->heard < a->output.end || (a->end && !a->end_heard);
}

size_t audience_watch(const audience *a, struct pollfd *watched)
{
    for (size_t i = 0; i < a->count; i++) {
        const reader *r = &a->readers[i];
        watched[i] = (struct pollfd){r->socket, r->backlog.len > 0 ? POLLOUT : 0, 0};
    }
    return a->count;
}

void audience_note_departures(audience *a, const struct pollfd *watched)
{
    for (size_t i = 0; i < a->count; i++) {
        if (watched[i].revents & (POLLHUP | POLLERR))
            a->readers[i].state = READER_GONE;
    }
}

static void write_backlog(reader *r)
{
    ssize_t sent = send(r->socket, r->backlog.data, r->backlog.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) {
        buffer_consume(&r->backlog, (size_t)sent);
        r->progress_ms = clock_monotonic_ms();
    } else if (errno != EAGAIN) {
        r->state = READER_GONE;
    }
}

void audience_flush(audience *a)
{
    for (size_t i = a->count; i-- > 0;) {
        reader *r = &a->readers[i];
        if (r->state == READER_LISTENING && deadline_has_passed(r->deadline_ms))
            dismiss(r, &(error){ERR_TIMEOUT, "the command has reached its timeout"});
        if (r->state != READER_GONE && r->backlog.len > 0)
            write_backlog(r);
        /* A resumable one hangs up itself, so that it is known whether it got everything. */
        bool is_done = r->state == READER_LEAVING && r->backlog.len == 0 && !r->is_resumable;
        if (r->state == READER_GONE || is_done) {
            note_leave(a, r);
            close_reader(a, i);
        }
    }
}
