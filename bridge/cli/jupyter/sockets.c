#include "cli/jupyter/sockets.h"

#include "base/alloc.h"
#include "base/id.h"
#include "ipc/abstract_socket.h"
#include "ipc/unix_socket.h"
#include "supervisor/jupyter/protocol.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <uuid/uuid.h>

enum { SECRET_DIGITS = 64, MAX_FRAME_BYTES = 4096, BIND_TRIES = 200, BIND_RETRY_US = 10 * 1000 };

static char *ipc_path(const connection_info *info, channel_kind kind)
{
    return xasprintf("%s-%d", info->ip, info->ports[kind]);
}

static bool tcp_address(const connection_info *info, channel_kind kind, struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){AF_INET, .sin_port = htons((uint16_t)info->ports[kind])};
    const char *ip = strcmp(info->ip, "localhost") == 0 ? "127.0.0.1" : info->ip;
    return inet_pton(AF_INET, ip, &address->sin_addr) == 1;
}

/* After a restart, the supervisor lets go of the same ports a moment after being told to. */
static bool bind_patiently(int fd, const struct sockaddr_in *address)
{
    for (int tries = 1; bind(fd, (const struct sockaddr *)address, sizeof *address) < 0; tries++) {
        if (errno != EADDRINUSE || tries == BIND_TRIES)
            return false;
        usleep(BIND_RETRY_US);
    }
    return true;
}

static int listen_tcp(connection_info *info, channel_kind kind, error *err)
{
    struct sockaddr_in address;
    if (!tcp_address(info, kind, &address)) {
        error_set(err, ERR_INVALID, "ip must be an IPv4 address, not %s", info->ip);
        return -1;
    }
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        !bind_patiently(fd, &address) || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0) {
        error_errno(err, errno, "listen on %s:%d", info->ip, info->ports[kind]);
        return -1;
    }
    info->ports[kind] = ntohs(address.sin_port);
    return TAKE_FD(fd);
}

static int listen_ipc(const connection_info *info, channel_kind kind, error *err)
{
    mode_t usual = umask(0077);
    int fd = connection_listen(info, kind, err);
    umask(usual);
    return fd;
}

bool sockets_listen(connection_info *info, fd_list *listeners, error *err)
{
    sockets_unlink(info);
    for (int kind = 0; kind < CHANNEL_COUNT; kind++) {
        int fd = info->transport == TRANSPORT_IPC ? listen_ipc(info, kind, err)
                                                  : listen_tcp(info, kind, err);
        if (fd < 0)
            return false;
        listeners->fds[listeners->count++] = fd;
    }
    return true;
}

static bool is_served(const connection_info *info, channel_kind kind)
{
    if (info->transport == TRANSPORT_IPC) {
        AUTO_FREE char *path = ipc_path(info, kind);
        AUTO_FD int fd = unix_socket_connect(AT_FDCWD, path, NULL);
        return fd >= 0;
    }
    struct sockaddr_in address;
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return tcp_address(info, kind, &address) &&
           connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

bool sockets_are_served(const connection_info *info)
{
    /* A visit to iopub would count as a subscriber's. */
    return is_served(info, CHANNEL_HEARTBEAT) && is_served(info, CHANNEL_SHELL) &&
           is_served(info, CHANNEL_CONTROL);
}

void sockets_unlink(const connection_info *info)
{
    for (int kind = 0; info->transport == TRANSPORT_IPC && kind < CHANNEL_COUNT; kind++) {
        AUTO_FREE char *path = ipc_path(info, kind);
        unlink(path);
    }
}

static json_t *ask_for_supervisor(const sockets_target *target, const char *name,
                                  const char *secret, error *err)
{
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:s, s:b}", "name", name, "secret", secret, "held", target->held);
    uuid_t unused;
    if (target->context)
        json_object_set_new(request,
                            uuid_parse(target->context, unused) == 0 ? "context_id" : "language",
                            json_from_text(span_of(target->context)));
    return client_call(target->bridge, target->sandbox, "POST", "/contexts/sockets", request, err);
}

/* Others can connect to the name too. The supervisor's proof is there before the bridge replies. */
static int accept_supervisor(int listener, const char *secret, error *err)
{
    for (;;) {
        AUTO_FD int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            error_errno(err, errno, "accept the supervisor's connection");
            return -1;
        }
        AUTO_JSON json_t *proof = frame_receive_json(fd, MAX_FRAME_BYTES, NULL, &(error){0});
        const char *given = json_get_string(proof, "secret");
        if (given && strlen(given) == SECRET_DIGITS &&
            sodium_memcmp(given, secret, SECRET_DIGITS) == 0 && fcntl(fd, F_SETFL, 0) == 0)
            return TAKE_FD(fd);
    }
}

static bool send_listeners(int supervisor, const connection_info *info, const fd_list *listeners,
                           error *err)
{
    AUTO_BUFFER buffer file = {0};
    connection_format(info, &file);
    if (!frame_send(supervisor, FRAME_JSON, buffer_span(&file), listeners, err))
        return false;
    AUTO_JSON json_t *accepted = frame_receive_json(supervisor, MAX_FRAME_BYTES, NULL, err);
    return accepted != NULL;
}

int sockets_hand_over(const sockets_target *target, const connection_info *info,
                      const fd_list *listeners, char **context_id, error *err)
{
    char name[JUPYTER_FRONT_NAME_DIGITS + 1], secret[SECRET_DIGITS + 1];
    id_random_hex(secret, sizeof secret);
    AUTO_FREE char *address =
        xasprintf(JUPYTER_FRONT_NAME_PREFIX "%s", id_random_hex(name, sizeof name));
    AUTO_FD int listener = abstract_socket_listen(address, SOCK_NONBLOCK);
    if (listener < 0) {
        error_errno(err, errno, "listen for the supervisor");
        return -1;
    }
    AUTO_JSON json_t *reply = ask_for_supervisor(target, name, secret, err);
    AUTO_FD int supervisor = reply ? accept_supervisor(listener, secret, err) : -1;
    if (supervisor < 0 || !send_listeners(supervisor, info, listeners, err))
        return -1;
    if (context_id)
        *context_id = xstrdup(json_get_string(reply, "context_id"));
    return TAKE_FD(supervisor);
}
