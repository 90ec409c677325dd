#include "zeromq/memory_limit.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/log.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>

enum {
    /* Room for several copies of the largest message. */
    MAX_HEAP_BYTES = 1536 * 1024 * 1024,
    HEAVY_SENDER_BYTES = 1024 * 1024,
};

static bool drop_connection(int number, uint64_t min_received_bytes)
{
    /* libzmq's thread may close the number and use it anew at any moment. */
    AUTO_FD int fd = fcntl(number, F_DUPFD_CLOEXEC, 0);
    struct tcp_info info = {0};
    struct sockaddr_in sender;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0 ||
        info.tcpi_bytes_received < min_received_bytes ||
        getpeername(fd, (struct sockaddr *)&sender, &(socklen_t){sizeof sender}) < 0)
        return false;
    log_warning("jupyter_client_dropped", "cause", "clients sent more at once than can be held");
    /* Unlike shutdown, this also stops what is still arriving. */
    return connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) == 0;
}

static bool drop_connections(uint64_t min_received_bytes)
{
    AUTO_DIR DIR *listing = opendir("/proc/self/fd");
    bool has_dropped = false;
    for (const char *name; listing && (name = dir_next(listing));)
        has_dropped |= drop_connection((int)strtol(name, NULL, 10), min_received_bytes);
    return has_dropped;
}

bool memory_limit_enforce(void)
{
    return alloc_bytes_in_use() <= MAX_HEAP_BYTES || drop_connections(HEAVY_SENDER_BYTES) ||
           drop_connections(0);
}
