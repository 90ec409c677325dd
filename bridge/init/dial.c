/* An open connection takes two descriptors and none of the sandbox's process limit. */
#include "init/dial.h"

#include "base/alloc.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

/* Only a listener whose backlog is full makes a loopback connection wait. */
enum { CONNECT_TIMEOUT_MS = 10 * 1000 };
enum { SPLICE_BYTES = 64 * 1024, SPLICES_PER_TURN = 32 };

/* The pipe is open only while bytes flow, since all of a user's pipes share one limit. */
typedef struct {
    int pipe[2];
    size_t piped_bytes;
    bool has_ended;
} direction;

typedef struct {
    int epoll;
    int caller;
    int server;
    uint16_t port;
    int family; /* a server that binds "localhost" may be on either; AF_UNSPEC at first */
    bool is_connected;
    direction to_server;
    direction to_caller;
} connection;

/* Edge-triggered, or a socket that has hung up would be reported while the other is still full. */
static bool watch(connection *c, int operation, int socket)
{
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = c}};
    return epoll_ctl(c->epoll, operation, socket, &event) == 0;
}

/* Closing alone would leave it watched while a child that has not yet run exec holds a copy. */
static void close_watched(const connection *c, int *socket)
{
    epoll_ctl(c->epoll, EPOLL_CTL_DEL, *socket, NULL);
    fd_close(socket);
}

static void close_pipe(direction *d)
{
    fd_close(&d->pipe[0]);
    fd_close(&d->pipe[1]);
}

static void connection_free(connection *c)
{
    close_watched(c, &c->caller);
    close_watched(c, &c->server);
    close_pipe(&c->to_server);
    close_pipe(&c->to_caller);
    free(c);
}

static bool has_events(int socket, short events)
{
    return poll(&(struct pollfd){socket, events, 0}, 1, 0) > 0;
}

/* Returns whether its turn ended with more to move. */
static bool move_bytes(direction *d, int from, int to)
{
    for (int count = 0; !d->has_ended; count++) {
        if (count == SPLICES_PER_TURN)
            return true;
        bool fills = d->piped_bytes == 0;
        ssize_t moved = -1;
        if (!fills)
            moved = splice(d->pipe[0], NULL, to, NULL, d->piped_bytes, SPLICE_F_NONBLOCK);
        else if (d->pipe[0] >= 0 || pipe2(d->pipe, O_CLOEXEC) == 0)
            moved = splice(from, NULL, d->pipe[1], NULL, SPLICE_BYTES, SPLICE_F_NONBLOCK);
        if (moved > 0) {
            d->piped_bytes = fills ? (size_t)moved : d->piped_bytes - (size_t)moved;
        } else if (moved < 0 && errno == EAGAIN) {
            break;
        } else {
            /* The other direction goes on: a server may answer and close before it has read all. */
            shutdown(fills ? to : from, fills ? SHUT_WR : SHUT_RD);
            d->has_ended = true;
        }
    }
    if (d->has_ended || d->piped_bytes == 0)
        close_pipe(d);
    return false;
}

static void relay(connection *c)
{
    bool has_more = move_bytes(&c->to_server, c->caller, c->server);
    has_more |= move_bytes(&c->to_caller, c->server, c->caller);
    /* With no events asked for, poll reports only a caller that has gone altogether. */
    if (c->to_server.has_ended && (c->to_caller.has_ended || has_events(c->caller, 0)))
        connection_free(c);
    else if (has_more && watch(c, EPOLL_CTL_MOD, c->caller))
        watch(c, EPOLL_CTL_MOD, c->server);
}

static void set_timeout(const connection *c, unsigned timeout_ms)
{
    setsockopt(c->server, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
}

/* These two return 0 once connected, EINPROGRESS until then, or the cause of failure. */
static int begin_connecting(connection *c, int family)
{
    close_watched(c, &c->server);
    c->family = family;
    c->server = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (c->server < 0 || !watch(c, EPOLL_CTL_ADD, c->server))
        return errno;
    set_timeout(c, CONNECT_TIMEOUT_MS);
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(c->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int result = family == AF_INET ? connect(c->server, (struct sockaddr *)&v4, sizeof v4)
                                   : connect(c->server, (struct sockaddr *)&v6, sizeof v6);
    return result == 0 ? 0 : errno;
}

static int outcome_so_far(const connection *c)
{
    int outcome = EINPROGRESS;
    if (has_events(c->server, POLLOUT))
        getsockopt(c->server, SOL_SOCKET, SO_ERROR, &outcome, &(socklen_t){sizeof outcome});
    return outcome;
}

static void go_on_connecting(connection *c)
{
    int outcome = c->family == AF_UNSPEC ? begin_connecting(c, AF_INET) : outcome_so_far(c);
    if (outcome == ECONNREFUSED && c->family == AF_INET)
        outcome = begin_connecting(c, AF_INET6);
    if (outcome == EINPROGRESS)
        return;
    if (outcome == 0) {
        set_timeout(c, 0);
        c->is_connected = true;
        frame_send_json(c->caller, FRAME_JSON, NULL, NULL, NULL);
        relay(c);
        return;
    }
    error err;
    error_format(&err, ERR_UNAVAILABLE, "port %d of the sandbox is not open: %s", c->port,
                 strerror(c->family == AF_INET6 && outcome != ETIMEDOUT ? ECONNREFUSED : outcome));
    frame_send_error(c->caller, &err);
    connection_free(c);
}

/* One event at a time, since the next could be for a connection that this one frees. */
void dial_serve(int epoll)
{
    struct epoll_event event;
    if (epoll_wait(epoll, &event, 1, 0) == 1) {
        connection *c = event.data.ptr;
        (c->is_connected ? relay : go_on_connecting)(c);
    }
}

bool dial_port(init_call *call, error *err)
{
    int64_t port = json_get_integer(call->opening, "port", 0);
    if (port < 1 || port > UINT16_MAX)
        return error_set(err, ERR_INVALID, "a port is a number from 1 to %d", UINT16_MAX);
    connection *c = xalloc(sizeof *c);
    *c = (connection){.epoll = call->state->dial_epoll,
                      .caller = call->socket,
                      .server = -1,
                      .port = (uint16_t)port,
                      .to_server.pipe = {-1, -1},
                      .to_caller.pipe = {-1, -1}};
    /* The socket is writable, so this is also the connection's first event. */
    if (fcntl(call->socket, F_SETFL, O_NONBLOCK) < 0 || !watch(c, EPOLL_CTL_ADD, call->socket)) {
        free(c);
        return error_errno(err, errno, "watch a connection to port %d", (int)port);
    }
    call->socket = -1; /* NOLINT(clang-analyzer-unix.Malloc): the epoll set holds it */
    return true;
}
