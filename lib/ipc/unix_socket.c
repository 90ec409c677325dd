#include "ipc/unix_socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

typedef union {
    char bytes[CMSG_SPACE(sizeof(int) * PROCESS_MAX_FDS)];
    struct cmsghdr header;
} fd_control;

/* sun_path holds about a hundred bytes, so the folder is reached through its descriptor. */
static struct sockaddr_un address_in(int dir_fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (dir_fd == AT_FDCWD)
        snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    else
        snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir_fd, name);
    return address;
}

int unix_socket_listen(int dir_fd, const char *name, error *err)
{
    struct sockaddr_un address = address_in(dir_fd, name);
    unlinkat(dir_fd, name, 0);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        error_errno(err, errno, "listen on %s", name);
        return -1;
    }
    return TAKE_FD(fd);
}

int unix_socket_connect(int dir_fd, const char *name, error *err)
{
    struct sockaddr_un address = address_in(dir_fd, name);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        error_errno(err, errno == ENOENT ? ECONNREFUSED : errno, "connect to %s", name);
        return -1;
    }
    return TAKE_FD(fd);
}

static bool make_pair(int type, int *a, int *b, error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "make a socket pair");
    *a = ends[0];
    *b = ends[1];
    return true;
}

bool unix_socket_pair(int *a, int *b, error *err)
{
    return make_pair(SOCK_STREAM, a, b, err);
}

bool unix_socket_message_pair(int *a, int *b, error *err)
{
    return make_pair(SOCK_SEQPACKET, a, b, err);
}

ssize_t unix_socket_send(int socket, span head, span body, const fd_list *fds)
{
    struct iovec parts[] = {{(void *)head.data, head.len}, {(void *)body.data, body.len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_LEN(parts)};
    fd_control control = {0};
    if (fds && fds->count > 0) {
        size_t size = sizeof(int) * fds->count;
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(size);
        control.header.cmsg_len = CMSG_LEN(size);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds->fds, size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

static void collect_fds(struct cmsghdr *rights, fd_list *fds)
{
    for (size_t i = 0; i < (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
        if (fds->count < PROCESS_MAX_FDS)
            fds->fds[fds->count++] = fd;
        else
            close(fd);
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): recvmsg writes through the iovec. */
ssize_t unix_socket_receive(int socket, char *into, size_t len, fd_list *fds)
{
    fd_control control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){into, len},
        .msg_iovlen = 1,
        .msg_control = fds ? &control : NULL,
        .msg_controllen = fds ? sizeof control : 0,
    };
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (got < 0 || !fds)
        return got;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS)
            collect_fds(part, fds);
    }
    return got;
}
