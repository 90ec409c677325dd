#include "gvisor/relay.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "ipc/unix_socket.h"
#include "protocol/init.h"
#include "protocol/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

const char *const relay_socket_names[RELAY_SOCKET_COUNT] = {SUPERVISOR_SOCKET, INIT_SOCKET_NAME};

enum {
    /* What one stream may have sent that the other side has not delivered. */
    WINDOW_BYTES = 1024 * 1024,
    MAX_DATA_BYTES = 256 * 1024,
    LAST_WORDS_MS = 500,
    EVENTS_PER_TURN = 64,
};

/* Saved memory holds a guest that speaks this: only add to it. */
typedef enum {
    PACKET_BEGIN = 1, /* a new host: the streams of the last are gone */
    PACKET_OPEN = 2,  /* `number` is a relay_request */
    PACKET_DATA = 3,  /* `number` bytes follow */
    PACKET_CREDIT = 4,
    PACKET_END = 5, /* a half-close */
    PACKET_CLOSE = 6,
    PACKET_QUIET = 7,
    PACKET_RESUME = 8,
} packet_kind;

typedef struct {
    uint64_t stream;
    uint32_t kind;
    uint32_t number;
} packet;

typedef struct stream {
    LIST_ENTRY(stream) link;
    uint64_t id;
    int socket;
    uint32_t watched;  /* its events in the epoll set, or 0 if it is not in it */
    size_t credit;     /* what it may still send */
    size_t delivered;  /* since the last credit was given */
    buffer pending;    /* for the socket */
    bool has_hung_up;  /* the socket's peer is gone, though it may have left bytes */
    bool is_read_out;  /* to the end */
    packet_kind after; /* PACKET_END or PACKET_CLOSE, to follow `pending`; else 0 */
} stream;

typedef struct {
    relay_ends ends;
    int epoll;
    LIST_HEAD(, stream) streams;
    uint64_t last_id;
    buffer input;
    buffer output;
    size_t sendable;     /* how much of the output may be written; SIZE_MAX unless quiet */
    uint32_t watches[2]; /* as `watched`, for the pipes in and out */
    int64_t ends_at_ms;  /* 0 while both ends are there */
} relay;

bool relay_ask(int control, relay_request request, int stream_fd)
{
    return unix_socket_send(control, (span){&(char){(char)request}, 1}, SPAN(""),
                            &(fd_list){{stream_fd}, stream_fd >= 0}) == 1;
}

static void watch(const relay *r, int fd, void *owner, uint32_t *watched, uint32_t wanted)
{
    int change = !wanted ? EPOLL_CTL_DEL : *watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (TAKE_VALUE(*watched, wanted) != wanted)
        epoll_ctl(r->epoll, change, fd, &(struct epoll_event){wanted, {owner}});
}

static void post(relay *r, packet_kind kind, uint64_t id, size_t number)
{
    buffer_append(&r->output, &(packet){id, kind, (uint32_t)number}, sizeof(packet));
}

static void add_stream(relay *r, uint64_t id, int socket)
{
    stream *s = xalloc(sizeof *s);
    *s = (stream){.id = id, .socket = socket, .credit = WINDOW_BYTES};
    LIST_INSERT_HEAD(&r->streams, s, link);
}

static void remove_stream(const relay *r, stream *s)
{
    watch(r, s->socket, s, &s->watched, 0);
    close(s->socket);
    buffer_release(&s->pending);
    LIST_REMOVE(s, link);
    free(s);
}

static bool may_read(const relay *r, const stream *s)
{
    return !s->is_read_out && s->after != PACKET_CLOSE && s->credit > 0 &&
           r->output.len < WINDOW_BYTES;
}

static void read_stream(relay *r, stream *s)
{
    size_t room = MIN(s->credit, MAX_DATA_BYTES);
    char *place = buffer_reserve(&r->output, sizeof(packet) + room);
    ssize_t got = recv(s->socket, place + sizeof(packet), room, MSG_DONTWAIT);
    if (got > 0) {
        memcpy(place, &(packet){s->id, PACKET_DATA, (uint32_t)got}, sizeof(packet));
        r->output.len += sizeof(packet) + (size_t)got;
        s->credit -= (size_t)got;
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        s->is_read_out = true;
        post(r, PACKET_END, s->id, 0);
    }
}

/* Returns how many bytes are done with. A peer that takes no more is given none. */
static size_t deliver(relay *r, stream *s, span bytes)
{
    ssize_t sent = send(s->socket, bytes.data, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    size_t done = sent >= 0 ? (size_t)sent : errno == EAGAIN || errno == EINTR ? 0 : bytes.len;
    s->delivered += done;
    if (s->delivered >= WINDOW_BYTES / 4)
        post(r, PACKET_CREDIT, s->id, TAKE_VALUE(s->delivered, 0));
    return done;
}

static void attend_stream(relay *r, stream *s, uint32_t events)
{
    s->has_hung_up = s->has_hung_up || (events & (EPOLLHUP | EPOLLERR));
    if (s->pending.len > 0)
        buffer_consume(&s->pending, deliver(r, s, buffer_span(&s->pending)));
    if (s->pending.len == 0)
        buffer_release(&s->pending);
    if ((events & ~(uint32_t)EPOLLOUT) && may_read(r, s))
        read_stream(r, s);
}

/* Removes the stream, or has it watched for what it can do next. */
static void settle_stream(relay *r, stream *s)
{
    if (s->pending.len == 0 && s->after == PACKET_END && shutdown(s->socket, SHUT_WR) == 0)
        s->after = 0;
    bool has_ended_here = s->has_hung_up && s->is_read_out;
    if (has_ended_here)
        post(r, PACKET_CLOSE, s->id, 0);
    if (has_ended_here || (s->pending.len == 0 && s->after == PACKET_CLOSE)) {
        remove_stream(r, s);
        return;
    }
    watch(r, s->socket, s, &s->watched,
          (may_read(r, s) ? EPOLLIN : 0) | (s->pending.len > 0 ? EPOLLOUT : 0) |
              (s->has_hung_up ? 0 : EPOLLHUP));
}

static void open_for_host(relay *r, relay_request request, int socket)
{
    if (socket < 0)
        return;
    add_stream(r, ++r->last_id, socket);
    post(r, PACKET_OPEN, r->last_id, request);
}

static void open_for_guest(relay *r, const packet *p)
{
    AUTO_FD int socket = -1;
    AUTO_FD int theirs = -1;
    if (p->number < RELAY_SOCKET_COUNT)
        socket = unix_socket_connect(r->ends.folder, relay_socket_names[p->number], NULL);
    else if (unix_socket_pair(&socket, &theirs, NULL))
        relay_ask(r->ends.control, (relay_request)p->number, theirs);
    if (socket >= 0)
        add_stream(r, p->stream, TAKE_FD(socket));
    else
        post(r, PACKET_CLOSE, p->stream, 0);
}

static void write_output(relay *r)
{
    size_t len = MIN(r->output.len, r->sendable);
    ssize_t sent = len > 0 ? write(r->ends.out, r->output.data, len) : 0;
    size_t done = sent >= 0 ? (size_t)sent : errno == EAGAIN || errno == EINTR ? 0 : len;
    buffer_consume(&r->output, done);
    r->sendable -= r->sendable == SIZE_MAX ? 0 : done;
    watch(r, r->ends.out, &r->ends.out, &r->watches[1], done < len ? EPOLLOUT : 0);
}

/* After a restore the pipes are new ones, of which an epoll set would hear nothing. */
static void rest_until_addressed(relay *r)
{
    post(r, PACKET_QUIET, 0, 0);
    watch(r, r->ends.in, &r->ends.in, &r->watches[0], 0);
    for (write_output(r); r->output.len > 0; write_output(r))
        poll(&(struct pollfd){r->ends.out, POLLOUT, 0}, 1, -1);
    while (poll(&(struct pollfd){r->ends.in, POLLIN, 0}, 1, -1) <= 0) {
    }
    watch(r, r->ends.in, &r->ends.in, &r->watches[0], EPOLLIN);
}

static void close_all(relay *r)
{
    stream *s;
    LIST_FOREACH (s, &r->streams, link)
        s->after = PACKET_CLOSE;
}

static bool take_for_stream(relay *r, stream *s, const packet *p, span data)
{
    if (p->kind == PACKET_CREDIT) {
        s->credit += p->number;
        return s->credit <= WINDOW_BYTES;
    }
    if (p->kind != PACKET_DATA) {
        s->after = (packet_kind)p->kind;
        return p->kind == PACKET_END || p->kind == PACKET_CLOSE;
    }
    if (s->pending.len + s->delivered + data.len > WINDOW_BYTES)
        return false;
    buffer_add(&s->pending, span_after(data, s->pending.len == 0 ? deliver(r, s, data) : 0));
    return true;
}

static bool take_packet(relay *r, const packet *p, span data)
{
    if (p->kind == PACKET_QUIET && !r->ends.is_guest)
        return r->sendable == 0 && relay_ask(r->ends.control, RELAY_QUIET, -1);
    if (p->kind == PACKET_QUIET)
        rest_until_addressed(r);
    if (p->kind == PACKET_OPEN && r->ends.is_guest)
        open_for_guest(r, p);
    if (p->kind == PACKET_BEGIN && r->ends.is_guest)
        close_all(r);
    stream *s;
    LIST_FOREACH (s, &r->streams, link) {
        if (s->id == p->stream && s->after != PACKET_CLOSE && p->kind != PACKET_OPEN)
            return take_for_stream(r, s, p, data);
    }
    return true;
}

static void begin_ending(relay *r)
{
    r->ends_at_ms = r->ends_at_ms ?: clock_monotonic_ms() + LAST_WORDS_MS;
}

static bool read_input(relay *r)
{
    ssize_t got = read(r->ends.in, buffer_reserve(&r->input, MAX_DATA_BYTES), MAX_DATA_BYTES);
    if (got == 0) {
        watch(r, r->ends.in, &r->ends.in, &r->watches[0], 0);
        close_all(r);
        begin_ending(r);
    }
    r->input.len += got > 0 ? (size_t)got : 0;
    for (packet p; r->input.len >= sizeof p;) {
        memcpy(&p, r->input.data, sizeof p);
        span data = {r->input.data + sizeof p, p.kind == PACKET_DATA ? p.number : 0};
        if (data.len > MAX_DATA_BYTES)
            return false;
        if (r->input.len < sizeof p + data.len)
            break;
        if (!take_packet(r, &p, data))
            return false;
        buffer_consume(&r->input, sizeof p + data.len);
    }
    return true;
}

static void read_control(relay *r)
{
    char request;
    AUTO_FD_LIST fd_list fds = {0};
    if (unix_socket_receive(r->ends.control, &request, 1, &fds) != 1) {
        epoll_ctl(r->epoll, EPOLL_CTL_DEL, r->ends.control, NULL);
        begin_ending(r);
    } else if (request == RELAY_QUIET) {
        post(r, PACKET_QUIET, 0, 0);
        r->sendable = r->output.len;
    } else if (request == RELAY_RESUME) {
        post(r, PACKET_RESUME, 0, 0);
        r->sendable = SIZE_MAX;
    } else if (fds.count == 1) {
        open_for_host(r, (relay_request)request, TAKE_FD(fds.fds[0]));
    }
}

static bool attend(relay *r, const struct epoll_event *event)
{
    void *owner = event->data.ptr;
    if (owner == &r->ends.in)
        return read_input(r);
    for (relay_request i = 0; i < RELAY_SOCKET_COUNT; i++) {
        if (owner != &r->ends.listeners[i])
            continue;
        open_for_host(r, i, accept4(r->ends.listeners[i], NULL, NULL, SOCK_CLOEXEC));
        return true;
    }
    if (owner == &r->ends.control)
        read_control(r);
    else if (owner != &r->ends.out)
        attend_stream(r, owner, event->events);
    return true;
}

static bool is_over(const relay *r)
{
    return r->ends_at_ms && ((LIST_EMPTY(&r->streams) && r->output.len == 0) ||
                             clock_monotonic_ms() > r->ends_at_ms);
}

/* Writing comes first too, since it makes the room that streams wait for. */
static void settle(relay *r)
{
    write_output(r);
    size_t unwritten = r->output.len;
    for (stream *s = LIST_FIRST(&r->streams), *next; s; s = next) {
        next = LIST_NEXT(s, link);
        settle_stream(r, s);
    }
    if (r->output.len > unwritten)
        watch(r, r->ends.out, &r->ends.out, &r->watches[1], r->sendable > 0 ? EPOLLOUT : 0);
}

bool relay_run(const relay_ends *ends)
{
    relay r = {*ends, epoll_create1(EPOLL_CLOEXEC), .sendable = SIZE_MAX};
    fcntl(ends->in, F_SETFL, O_NONBLOCK);
    fcntl(ends->out, F_SETFL, O_NONBLOCK);
    watch(&r, ends->control, &r.ends.control, &(uint32_t){0}, EPOLLIN);
    watch(&r, ends->in, &r.ends.in, &r.watches[0], EPOLLIN);
    for (size_t i = 0; !ends->is_guest && i < RELAY_SOCKET_COUNT; i++)
        watch(&r, ends->listeners[i], &r.ends.listeners[i], &(uint32_t){0}, EPOLLIN);
    if (!ends->is_guest)
        post(&r, PACKET_BEGIN, 0, 0);
    bool is_sound = r.epoll >= 0;
    for (settle(&r); is_sound && !is_over(&r); settle(&r)) {
        struct epoll_event events[EVENTS_PER_TURN];
        int count = epoll_wait(r.epoll, events, EVENTS_PER_TURN, r.ends_at_ms ? LAST_WORDS_MS : -1);
        for (int i = 0; is_sound && i < count; i++)
            is_sound = attend(&r, &events[i]);
    }
    for (stream *s = LIST_FIRST(&r.streams), *next; s; s = next) {
        next = LIST_NEXT(s, link);
        remove_stream(&r, s);
    }
    buffer_release(&r.input);
    buffer_release(&r.output);
    close(r.epoll);
    return is_sound;
}
