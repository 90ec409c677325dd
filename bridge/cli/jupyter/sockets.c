#include "cli/jupyter/sockets.h"

#include "base/alloc.h"
#include "ipc/unix_socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { BIND_TRIES = 200, BIND_RETRY_US = 10 * 1000 };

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

/* After a restart, the last proxy lets go of the same ports a moment after being told to. */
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
