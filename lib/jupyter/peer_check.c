#include "jupyter/peer_check.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

typedef struct {
    struct nlmsghdr head;
    union {
        int status; /* of NLMSG_ERROR and NLMSG_DONE */
        struct inet_diag_msg found;
    };
} diag_answer;

/* Returns 0 or an errno. Linux has answered by the time that `send` returns. */
static int ask(int diag_fd, uint16_t flags, struct inet_diag_sockid id, diag_answer *answer)
{
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | flags},
        {AF_INET, IPPROTO_TCP, .id = id},
    };
    *answer = (diag_answer){0};
    if (send(diag_fd, &request, sizeof request, 0) < 0 ||
        recv(diag_fd, answer, sizeof *answer, MSG_DONTWAIT) < 0)
        return errno;
    return answer->head.nlmsg_type == SOCK_DIAG_BY_FAMILY ? 0 : -answer->status;
}

bool peer_check_open(peer_check *check, const connection_info *info, error *err)
{
    *check = (peer_check){.diag_fd = -1, .owner = geteuid()};
    if (info->transport != TRANSPORT_TCP || connection_is_encrypted(info))
        return true;
    check->diag_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    /* A list of the sockets in no state is empty, and fails only if Linux cannot make any. */
    int failure = check->diag_fd < 0 ? errno
                                     : ask(check->diag_fd, NLM_F_DUMP, (struct inet_diag_sockid){0},
                                           &(diag_answer){0});
    if (failure == 0)
        return true;
    fd_close(&check->diag_fd);
    return error_set(
        err, ERR_UNSUPPORTED,
        "other users could read the outputs over TCP, as this Linux lacks tcp_diag "
        "(%s): set KernelManager.transport_encryption to auto, or its transport to ipc",
        strerror(failure));
}

bool peer_check_admits(const peer_check *check, int accepted)
{
    if (check->diag_fd < 0)
        return true;
    struct sockaddr_in ours = {0};
    struct sockaddr_in theirs = {0};
    if (getsockname(accepted, (struct sockaddr *)&ours, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(accepted, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs}) < 0)
        return false;
    struct inet_diag_sockid id = {.idiag_sport = theirs.sin_port,
                                  .idiag_dport = ours.sin_port,
                                  .idiag_src = {theirs.sin_addr.s_addr},
                                  .idiag_dst = {ours.sin_addr.s_addr},
                                  .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    diag_answer answer;
    int failure = ask(check->diag_fd, 0, id, &answer);
    if (failure == ENOENT)
        return ntohl(ours.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
    /* In other states it may be a listener on that port, or a closed socket that passes
     * for root's. */
    return failure == 0 && answer.found.idiag_state == TCP_ESTABLISHED &&
           (answer.found.idiag_uid == check->owner || answer.found.idiag_uid == 0);
}
