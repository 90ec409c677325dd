/* Accepts connections, and gives libmicrohttpd its turns on the libuv loop. */
#include "base/alloc.h"
#include "server/http/internal.h"

#include <limits.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    BATCH = 64,
    /* Each round moves at most one buffer per connection, so no stream can hold the loop. */
    ROUNDS_PER_TURN = 6,
    SWEEP_MS = 1000,
};

static void on_handle_closed(uv_handle_t *handle)
{
    http_server *server = handle->data;
    if (--server->open_handles > 0)
        return;
    buffer_release(&server->tagged_sockets);
    free(server);
}

static bool daemon_has_work(http_server *server)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;
    return MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES && wait_ms == 0;
}

static void run_daemon(http_server *server)
{
    int rounds = 0;
    do
        MHD_run(server->daemon);
    while (daemon_has_work(server) && ++rounds < ROUNDS_PER_TURN);
    if (rounds == ROUNDS_PER_TURN)
        server_schedule_turn(server);
}

static void take_turn(http_server *server)
{
    uv_idle_stop(&server->turn);
    if (server->daemon)
        run_daemon(server);
    for (http_request *r; (r = STAILQ_FIRST(&server->orphans));) {
        STAILQ_REMOVE_HEAD(&server->orphans, link);
        request_settle(r);
    }
    if (!server->daemon && server->request_count == 0)
        uv_close((uv_handle_t *)&server->turn, on_handle_closed);
}

static void on_turn(uv_idle_t *turn)
{
    take_turn(turn->data);
}

void server_schedule_turn(http_server *server)
{
    uv_idle_start(&server->turn, on_turn);
}

static void on_daemon_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    take_turn(poll->data);
}

static void on_hangups(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    http_server *server = poll->data;
    /* A client may send a request and close its half at once. Let that request in first. */
    take_turn(server);
    struct epoll_event hangups[BATCH];
    int count = epoll_wait(server->hangups_fd, hangups, BATCH, 0);
    for (int i = 0; i < count; i++)
        http_connection_on_hangup(hangups[i].data.ptr);
}

/* So that silent clients cannot lock out one with work to do. */
static bool evict_idle_connection(http_server *server)
{
    http_connection *c;
    TAILQ_FOREACH (c, &server->connections, link) {
        if (c->state != CONNECTION_ACTIVE && c->state != CONNECTION_DROPPED) {
            http_connection_drop(c);
            return true;
        }
    }
    return false;
}

static void admit(http_server *server, int fd, const struct sockaddr *from, socklen_t from_len)
{
    /* The lowest free number is always chosen, so `fd` is also a count of those in use. */
    if (fd >= server->fd_ceiling ||
        (server->connection_count >= server->max_connections && !evict_idle_connection(server))) {
        reply_send_raw_error(fd, 503, "the bridge has no room for another connection");
        close(fd);
        return;
    }
    MHD_add_connection(server->daemon, fd, from, from_len);
}

/* No accepted connection has an address of this family. */
void http_server_adopt(http_server *server, int fd)
{
    admit(server, fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(struct sockaddr));
    server_schedule_turn(server);
}

const http_request *http_server_next_request(const http_server *server,
                                             const http_request *previous)
{
    const http_connection *c =
        previous ? TAILQ_NEXT(previous->connection, link) : TAILQ_FIRST(&server->connections);
    while (c && !c->request)
        c = TAILQ_NEXT(c, link);
    return c ? c->request : NULL;
}

static void on_acceptable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    http_server *server = poll->data;
    for (int i = 0; i < BATCH; i++) {
        struct sockaddr_storage from;
        socklen_t len = sizeof from;
        int fd = accept4(server->listener.fd, (struct sockaddr *)&from, &len,
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            /* Out of descriptors or memory: the next sweep tries again. */
            if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
                uv_poll_stop(poll);
            break;
        }
        admit(server, fd, (struct sockaddr *)&from, len);
    }
    server_schedule_turn(server);
}

static void on_sweep(uv_timer_t *timer)
{
    http_server *server = timer->data;
    if (!uv_is_active((uv_handle_t *)&server->accept_poll))
        uv_poll_start(&server->accept_poll, UV_READABLE, on_acceptable);

    uint64_t now_ms = uv_now(server->loop);
    http_connection *c;
    TAILQ_FOREACH (c, &server->connections, link) {
        if (c->deadline_ms && c->deadline_ms <= now_ms)
            http_connection_on_deadline(c);
    }
}

static struct MHD_Daemon *start_daemon(http_server *server)
{
    /* TURBO also keeps the library from shutting down a socket that has been taken from it. */
    unsigned flags =
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_TURBO;
    return MHD_start_daemon(flags, 0, NULL, NULL, http_connection_on_progress, server,
                            MHD_OPTION_NOTIFY_CONNECTION, http_connection_on_change, server,
                            MHD_OPTION_URI_LOG_CALLBACK, http_connection_on_request_line, server,
                            MHD_OPTION_NOTIFY_COMPLETED, http_connection_on_completed, server,
                            MHD_OPTION_CONNECTION_LIMIT, 2U * HTTP_MAX_CONNECTIONS,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                            (size_t)HTTP_CONNECTION_MEMORY_BYTES, MHD_OPTION_END);
}

static void fit_to_file_limit(http_server *server)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    int files = (int)MIN(limit.rlim_cur, INT_MAX);
    server->fd_ceiling = files - HTTP_RESERVED_FDS;
    server->max_connections = (size_t)MIN(files / HTTP_FDS_PER_CONNECTION, HTTP_MAX_CONNECTIONS);
}

static void watch(http_server *server, uv_poll_t *poll, int fd, uv_poll_cb on_readable)
{
    uv_poll_init(server->loop, poll, fd);
    poll->data = server;
    server->open_handles++;
    uv_poll_start(poll, UV_READABLE, on_readable);
}

static void start_handles(http_server *server)
{
    int daemon_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    watch(server, &server->accept_poll, server->listener.fd, on_acceptable);
    watch(server, &server->daemon_poll, daemon_fd, on_daemon_ready);
    watch(server, &server->hangups_poll, server->hangups_fd, on_hangups);
    uv_idle_init(server->loop, &server->turn);
    uv_timer_init(server->loop, &server->sweep);
    server->turn.data = server->sweep.data = server;
    server->open_handles += 2;
    uv_timer_start(&server->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
}

http_server *http_server_new(uv_loop_t *loop, listener bound, http_handler handler, void *data,
                             error *err)
{
    AUTO_FREE http_server *server = xalloc(sizeof *server);
    *server =
        (http_server){.loop = loop, .listener = bound, .handler = handler, .handler_data = data};
    fit_to_file_limit(server);
    TAILQ_INIT(&server->connections);
    STAILQ_INIT(&server->orphans);
    server->hangups_fd = epoll_create1(EPOLL_CLOEXEC);
    if (server->hangups_fd < 0 || !(server->daemon = start_daemon(server))) {
        error_errno(err, errno, "start the HTTP server");
        fd_close(&server->hangups_fd);
        fd_close(&server->listener.fd);
        return NULL;
    }
    start_handles(server);
    return TAKE(server);
}

void http_server_free(http_server *server)
{
    if (!server)
        return;
    uv_close((uv_handle_t *)&server->accept_poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->daemon_poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->hangups_poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->sweep, on_handle_closed);
    fd_close(&server->listener.fd);

    /* Replies that are ready still go out. The library will not stop with a
     * suspended connection. */
    run_daemon(server);
    http_connection *c;
    TAILQ_FOREACH (c, &server->connections, link)
        http_connection_drop(c);
    MHD_run(server->daemon);
    MHD_stop_daemon(TAKE(server->daemon));
    fd_close(&server->hangups_fd);
    server_schedule_turn(server);
}

const char *http_server_url(const http_server *server)
{
    return server->listener.url;
}

uint16_t http_server_port(const http_server *server)
{
    return server->listener.port;
}
