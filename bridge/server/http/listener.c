#include "server/http/listener.h"

#include "base/alloc.h"
#include "server/http/bounds.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <uv.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

static bool parse_port(const char *text, int *port)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 5 || text[digits])
        return false;
    *port = (int)strtol(text, NULL, 10);
    return *port <= UINT16_MAX;
}

static bool parse_address(const char *text, socket_address *out)
{
    const char *colon = strrchr(text, ':');
    int port;
    if (!colon || !parse_port(colon + 1, &port))
        return false;
    size_t len = (size_t)(colon - text);
    if (len > 2 && text[0] == '[' && text[len - 1] == ']') {
        AUTO_FREE char *host = xstrndup(text + 1, len - 2);
        return uv_ip6_addr(host, port, &out->v6) == 0;
    }
    AUTO_FREE char *host = xstrndup(text, len);
    return uv_ip4_addr(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, port, &out->v4) == 0;
}

static bool set_options(int fd)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {SOL_SOCKET, SO_REUSEADDR, 1},    {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_NODELAY, 1},    {IPPROTO_TCP, TCP_KEEPIDLE, 60},
        {IPPROTO_TCP, TCP_KEEPINTVL, 30}, {IPPROTO_TCP, TCP_USER_TIMEOUT, HTTP_STREAM_STALL_MS},
    };
    for (size_t i = 0; i < ARRAY_LEN(options); i++) {
        if (setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int)) < 0)
            return false;
    }
    return true;
}

static void describe(listener *l, const socket_address *bound)
{
    char host[INET6_ADDRSTRLEN];
    if (bound->any.sa_family == AF_INET) {
        uv_ip4_name(&bound->v4, host, sizeof host);
        l->port = ntohs(bound->v4.sin_port);
        snprintf(l->url, sizeof l->url, "http://%s:%u",
                 strcmp(host, "0.0.0.0") == 0 ? "127.0.0.1" : host, l->port);
    } else {
        uv_ip6_name(&bound->v6, host, sizeof host);
        l->port = ntohs(bound->v6.sin6_port);
        snprintf(l->url, sizeof l->url, "http://[%s]:%u", strcmp(host, "::") == 0 ? "::1" : host,
                 l->port);
    }
}

bool listener_open(listener *l, const char *address, error *err)
{
    socket_address where = {0};
    if (!parse_address(address, &where))
        return error_set(err, ERR_INVALID,
                         "cannot listen on '%s': expected IPV4:PORT, [IPV6]:PORT or localhost:PORT",
                         address);

    socklen_t len = sizeof where;
    AUTO_FD int fd = socket(where.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !set_options(fd) || bind(fd, &where.any, len) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &where.any, &len) < 0)
        return error_errno(err, errno, "cannot listen on %s", address);
    describe(l, &where);
    l->fd = TAKE_FD(fd);
    return true;
}
