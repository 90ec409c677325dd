/* One client connection: its deadlines, and the library's callbacks about it. */
#include "base/alloc.h"
#include "server/http/internal.h"

#include <sys/epoll.h>

static void enter(http_connection *c, connection_state state, uint64_t timeout_ms)
{
    c->state = state;
    http_connection_set_timeout(c, timeout_ms);
}

static http_connection *open_connection(http_server *server, struct MHD_Connection *library)
{
    http_connection *c = xalloc(sizeof *c);
    c->server = server;
    c->library = library;
    c->fd = MHD_get_connection_info(library, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    TAILQ_INSERT_TAIL(&server->connections, c, link);
    server->connection_count++;
    enter(c, CONNECTION_IDLE, HTTP_HEAD_TIMEOUT_MS);

    struct epoll_event hangup = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = c};
    if (epoll_ctl(server->hangups_fd, EPOLL_CTL_ADD, c->fd, &hangup) < 0)
        http_connection_drop(c);
    return c;
}

static void close_connection(http_connection *c)
{
    http_connection_detach(c);
    /* Closing would not do: a taken socket lives on under another number. */
    epoll_ctl(c->server->hangups_fd, EPOLL_CTL_DEL, c->fd, NULL);
    TAILQ_REMOVE(&c->server->connections, c, link);
    c->server->connection_count--;
    free(c->target);
    free(c);
}

void http_connection_on_change(void *server, struct MHD_Connection *library, void **connection,
                               enum MHD_ConnectionNotificationCode change)
{
    if (change == MHD_CONNECTION_NOTIFY_STARTED)
        *connection = open_connection(server, library);
    else
        close_connection(*connection);
}

/* The one callback that sees the target before the library has decoded it. */
void *http_connection_on_request_line(void *server, const char *uri, struct MHD_Connection *library)
{
    (void)server;
    http_connection *c =
        MHD_get_connection_info(library, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (c->state == CONNECTION_IDLE) {
        free(c->target);
        c->target = xstrdup(uri ? uri : "");
        enter(c, CONNECTION_READING_HEAD, HTTP_HEAD_TIMEOUT_MS);
    }
    return c;
}

static bool continue_request(http_connection *c, const char *upload, size_t *upload_len)
{
    if (*upload_len > 0) {
        if (body_take(c->request, (span){upload, *upload_len}))
            *upload_len = 0;
        else
            http_connection_suspend(c);
        return true;
    }
    http_connection_set_timeout(c, 0);
    body_end(c->request);
    return c->request && reply_advance(c->request);
}

enum MHD_Result http_connection_on_progress(void *server, struct MHD_Connection *library,
                                            const char *url, const char *method,
                                            const char *version, const char *upload,
                                            size_t *upload_len, void **connection)
{
    (void)server, (void)library, (void)url, (void)version;
    http_connection *c = *connection;
    switch (c->state) {
    case CONNECTION_READING_HEAD:
        enter(c, CONNECTION_ACTIVE, 0);
        request_start(c, method);
        return MHD_YES;
    case CONNECTION_ACTIVE:
        return continue_request(c, upload, upload_len) ? MHD_YES : MHD_NO;
    case CONNECTION_REFUSED:
        return TAKE_VALUE(*upload_len, 0) > 0 ? MHD_YES : MHD_NO;
    case CONNECTION_IDLE:
    case CONNECTION_DROPPED:
        break;
    }
    return MHD_NO;
}

void http_connection_on_completed(void *server, struct MHD_Connection *library, void **connection,
                                  enum MHD_RequestTerminationCode why)
{
    (void)server, (void)library;
    http_connection *c = *connection;
    http_connection_detach(c);
    if (why != MHD_REQUEST_TERMINATED_COMPLETED_OK) {
        enter(c, CONNECTION_DROPPED, 0);
    } else if (c->hung_up || c->state != CONNECTION_ACTIVE) {
        http_connection_drop(c);
    } else {
        enter(c, CONNECTION_IDLE, HTTP_IDLE_TIMEOUT_MS);
        TAILQ_REMOVE(&c->server->connections, c, link);
        TAILQ_INSERT_TAIL(&c->server->connections, c, link);
    }
}

void http_connection_on_hangup(http_connection *c)
{
    c->hung_up = true;
    bool is_sending_whole_reply = c->state == CONNECTION_ACTIVE && !c->request;
    if (!is_sending_whole_reply)
        http_connection_drop(c);
}

void http_connection_on_deadline(http_connection *c)
{
    switch (c->state) {
    case CONNECTION_READING_HEAD:
        http_connection_refuse(c, 408, "the request's headers took too long to arrive");
        break;
    case CONNECTION_ACTIVE:
        if (c->request->reply.state == REPLY_WHOLE)
            reply_early(c->request);
        else
            http_connection_refuse(c, 408, "the request's body stopped arriving");
        break;
    case CONNECTION_IDLE:
    case CONNECTION_REFUSED:
    case CONNECTION_DROPPED:
        http_connection_drop(c);
        break;
    }
}

void http_connection_set_timeout(http_connection *c, uint64_t timeout_ms)
{
    c->deadline_ms = timeout_ms ? uv_now(c->server->loop) + timeout_ms : 0;
}

void http_connection_suspend(http_connection *c)
{
    if (!c->suspended)
        MHD_suspend_connection(c->library);
    c->suspended = true;
}

void http_connection_wake(http_connection *c)
{
    if (!c || !c->suspended)
        return;
    c->suspended = false;
    MHD_resume_connection(c->library);
    server_schedule_turn(c->server);
}

void http_connection_detach(http_connection *c)
{
    http_request *r = TAKE(c->request);
    if (!r)
        return;
    http_connection_set_timeout(c, 0);
    r->connection = NULL;
    request_list_orphan(r);
}

void http_connection_linger(http_connection *c)
{
    http_connection_detach(c);
    enter(c, CONNECTION_REFUSED, HTTP_LINGER_MS);
    http_connection_wake(c);
}

void http_connection_refuse(http_connection *c, int status, const char *message)
{
    reply_send_raw_error(c->fd, status, message);
    http_connection_linger(c);
}

void http_connection_drop(http_connection *c)
{
    if (c->state == CONNECTION_DROPPED)
        return;
    http_connection_detach(c);
    enter(c, CONNECTION_DROPPED, 0);
    shutdown(c->fd, SHUT_RDWR);
    /* The library may not be watching the socket. It visits one with its own timeout on
     * each run. */
    MHD_set_connection_option(c->library, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
    http_connection_wake(c);
    server_schedule_turn(c->server);
}
