/* Where sudo finds init. The name is abstract, so it belongs to the sandbox's network namespace and
 * leaves no file behind. */
#pragma once

#include "init/protocol.h"

#include <sys/socket.h>
#include <sys/un.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_un local;
} sudo_socket_address;

static inline sudo_socket_address sudo_socket(void)
{
    return (sudo_socket_address){.local = {AF_UNIX, "\0" INIT_SUDO_SOCKET}};
}
