/* Connects to a port on the sandbox's loopback, which is also the supervisor's. */
#include "base/alloc.h"
#include "supervisor/call.h"
#include "supervisor/protocol.h"

#include <netinet/in.h>

/* Only a listener whose backlog is full makes a loopback connection wait. */
enum { CONNECT_TIMEOUT_MS = 10 * 1000 };

typedef struct {
    call *call;
    int port;
    int family; /* a server that binds "localhost" may be on either */
    int socket;
    uv_poll_t *poll;
    countdown deadline;
} dial;

static void stop_polling(dial *d)
{
    if (d->poll)
        uv_close((uv_handle_t *)TAKE(d->poll), (uv_close_cb)free);
}

static void finish(dial *d, int error_number)
{
    stop_polling(d);
    countdown_stop(&d->deadline);
    if (error_number) {
        error err;
        error_format(&err, ERR_UNAVAILABLE, "port %d of the sandbox is not open: %s", d->port,
                     strerror(error_number));
        call_fail(d->call, &err);
    } else {
        call_reply_with_fd(d->call, d->socket);
    }
    fd_close(&d->socket);
    free(d);
}

static void attempt(dial *d);

static void note_outcome(dial *d, int error_number)
{
    if (error_number == ECONNREFUSED && d->family == AF_INET) {
        d->family = AF_INET6;
        attempt(d);
        return;
    }
    finish(d, error_number && d->family == AF_INET6 ? ECONNREFUSED : error_number);
}

static void on_connected(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    dial *d = poll->data;
    int error_number = 0;
    getsockopt(d->socket, SOL_SOCKET, SO_ERROR, &error_number, &(socklen_t){sizeof error_number});
    note_outcome(d, error_number);
}

static int begin_connecting(const dial *d)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET,
                             .sin_port = htons((uint16_t)d->port),
                             .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    return d->family == AF_INET ? connect(d->socket, (struct sockaddr *)&v4, sizeof v4)
                                : connect(d->socket, (struct sockaddr *)&v6, sizeof v6);
}

static void attempt(dial *d)
{
    stop_polling(d);
    fd_close(&d->socket);
    d->socket = socket(d->family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (d->socket < 0 || (begin_connecting(d) < 0 && errno != EINPROGRESS)) {
        note_outcome(d, errno);
        return;
    }
    d->poll = xalloc(sizeof *d->poll);
    uv_poll_init(call_loop(d->call), d->poll, d->socket);
    d->poll->data = d;
    uv_poll_start(d->poll, UV_WRITABLE, on_connected);
}

static void on_timeout(void *owner)
{
    finish(owner, ETIMEDOUT);
}

static void dial_port(call *c)
{
    int64_t port = json_get_integer(call_request(c), "port", 0);
    if (port < 1 || port > UINT16_MAX) {
        error err;
        error_format(&err, ERR_INVALID, "a port is a number from 1 to %d", UINT16_MAX);
        call_fail(c, &err);
        return;
    }
    dial *d = xalloc(sizeof *d);
    *d = (dial){.call = c, .port = (int)port, .family = AF_INET, .socket = -1};
    resource_watch_wake(roster_resource_watch(call_roster(c)));
    countdown_start(&d->deadline, guest_clock(call_guest(c)), CONNECT_TIMEOUT_MS, on_timeout, d);
    attempt(d);
}
SUPERVISOR_OP(OP_DIAL, dial_port);
