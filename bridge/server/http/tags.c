/* Cutting off all that one caller has open.
 *
 * Whoever takes a socket closes it without telling us. So a tagged one is known by its number and
 * by Linux's cookie for it, which no later socket with that number has. */
#include "server/http/internal.h"

#include <sys/socket.h>

typedef struct {
    const void *tag;
    uint64_t cookie;
} tagged_socket;

static uint64_t cookie_of(int fd)
{
    uint64_t cookie = 0;
    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

void http_set_tag(http_request *request, const void *tag)
{
    request->tag = tag;
}

void http_tag_socket(const http_request *request, int fd)
{
    if (!request->tag || fd < 0)
        return;
    buffer *by_number = &request->server->tagged_sockets;
    while (by_number->len / sizeof(tagged_socket) <= (size_t)fd)
        buffer_append(by_number, &(tagged_socket){0}, sizeof(tagged_socket));
    ((tagged_socket *)by_number->data)[fd] = (tagged_socket){request->tag, cookie_of(fd)};
}

void http_server_drop_tagged(http_server *server, const void *tag)
{
    http_connection *c;
    TAILQ_FOREACH (c, &server->connections, link) {
        if (c->request && c->request->tag == tag)
            http_connection_drop(c);
    }
    const tagged_socket *sockets = (const tagged_socket *)server->tagged_sockets.data;
    for (size_t fd = 0; fd < server->tagged_sockets.len / sizeof *sockets; fd++) {
        if (sockets[fd].tag == tag && sockets[fd].cookie == cookie_of((int)fd))
            shutdown((int)fd, SHUT_RDWR);
    }
}
