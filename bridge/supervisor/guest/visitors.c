#include "supervisor/guest/visitors.h"

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/log.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>

enum { HEAVY_BYTES = 1024 * 1024 };

static uint64_t network_of(int socket_fd)
{
    uint64_t cookie = 0;
    getsockopt(socket_fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

static bool drop_if_heavy(int number, uint64_t own_network)
{
    /* libzmq's thread may close the number and use it anew at any moment. */
    AUTO_FD int fd = fcntl(number, F_DUPFD_CLOEXEC, 0);
    struct tcp_info info = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0 ||
        info.tcpi_bytes_received < HEAVY_BYTES || network_of(fd) == own_network)
        return false;
    log_warning("jupyter_client_dropped", "cause", "it sent more at once than the bridge holds");
    /* Unlike shutdown, this also stops what is still arriving. */
    return connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) == 0;
}

bool visitors_drop_heavy(void)
{
    AUTO_FD int own = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_DIR DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return false;
    bool has_dropped = false;
    for (const char *name; (name = dir_next(listing));) {
        if (drop_if_heavy((int)strtol(name, NULL, 10), network_of(own)))
            has_dropped = true;
    }
    return has_dropped;
}
