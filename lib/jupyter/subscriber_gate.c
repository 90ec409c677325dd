#include "jupyter/subscriber_gate.h"

#include "base/alloc.h"
#include "base/log.h"
#include "jupyter/channel_private.h"
#include "jupyter/peer_check.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <zmq.h>

#define ZAP_ENDPOINT "inproc://zeromq.zap.01"
#define MONITOR_ENDPOINT "inproc://iopub-monitor"

struct subscriber_gate {
    peer_check check;
    int port;
    int log_fd;
    void *zap;
    void *monitor;
    bool has_refused; /* logged once, as a client that is refused tries again for ever */
};

bool subscriber_gate_open(subscriber_gate **gate, transport *t, const connection_info *info,
                          int log_fd, error *err)
{
    peer_check check;
    if (!peer_check_open(&check, info, err))
        return false;
    if (check.diag_fd < 0)
        return true;
    subscriber_gate *g = *gate = xalloc(sizeof *g);
    *g = (subscriber_gate){check,
                           info->ports[CHANNEL_IOPUB],
                           log_fd,
                           zmq_socket(t->context, ZMQ_REP),
                           zmq_socket(t->context, ZMQ_PAIR),
                           .has_refused = false};
    return (g->zap && g->monitor && zmq_bind(g->zap, ZAP_ENDPOINT) == 0) ||
           error_errno(err, errno, "guard iopub");
}

bool subscriber_gate_guard(subscriber_gate *gate, void *socket, error *err)
{
    return (zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, "iopub", strlen("iopub")) == 0 &&
            zmq_socket_monitor(socket, MONITOR_ENDPOINT, ZMQ_EVENT_ACCEPTED) == 0 &&
            zmq_connect(gate->monitor, MONITOR_ENDPOINT) == 0) ||
           error_errno(err, errno, "guard iopub");
}

void subscriber_gate_free(subscriber_gate *gate)
{
    if (!gate)
        return;
    zmq_close(gate->zap);
    zmq_close(gate->monitor);
    fd_close(&gate->check.diag_fd);
    free(gate);
}

void subscriber_gate_get_fds(const subscriber_gate *gate, int fds[SUBSCRIBER_GATE_FD_COUNT])
{
    zmq_getsockopt(gate->zap, ZMQ_FD, &fds[0], &(size_t){sizeof *fds});
    zmq_getsockopt(gate->monitor, ZMQ_FD, &fds[1], &(size_t){sizeof *fds});
}

static void skip_rest_of_message(void *socket)
{
    int more = 0;
    while (zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more}) == 0 && more)
        zmq_recv(socket, NULL, 0, 0);
}

/* ZeroMQ may have closed the descriptor by now, and its number may be something else's. So it is
 * looked at through a copy, if one can be had. */
static void check_connection(subscriber_gate *gate, int fd)
{
    AUTO_FD int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int connection = copy < 0 ? fd : copy;
    struct sockaddr_in address = {0};
    getsockname(connection, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    if (address.sin_family == AF_INET && ntohs(address.sin_port) == gate->port &&
        !peer_check_admits(&gate->check, connection) && shutdown(connection, SHUT_RDWR) == 0 &&
        !TAKE_VALUE(gate->has_refused, true))
        log_line(gate->log_fd, "warning", "jupyter_client_dropped", "cause", "it is another user's",
                 NULL);
}

static void check_new_connections(subscriber_gate *gate)
{
    struct __attribute__((packed)) {
        uint16_t kind;
        int32_t fd;
    } event;
    while (zmq_recv(gate->monitor, &event, sizeof event, ZMQ_DONTWAIT) >= 0) {
        skip_rest_of_message(gate->monitor);
        check_connection(gate, event.fd);
    }
}

void subscriber_gate_serve(subscriber_gate *gate)
{
    /* Version, request id, status, its text, user and metadata. ZeroMQ's id is always 1. */
    static const char *const approval[] = {"1.0", "1", "200", "", "", ""};
    while (zmq_recv(gate->zap, NULL, 0, ZMQ_DONTWAIT) >= 0) {
        skip_rest_of_message(gate->zap);
        check_new_connections(gate);
        for (size_t i = 0; i < ARRAY_LEN(approval); i++)
            zmq_send(gate->zap, approval[i], strlen(approval[i]),
                     i + 1 < ARRAY_LEN(approval) ? ZMQ_SNDMORE : 0);
    }
    check_new_connections(gate);
}
