#include "network/route.h"

#include <linux/rtnetlink.h>
#include <stddef.h>
#include <string.h>

/* Machines beside the host have public IPv6 addresses too. A site gets a /48 at most. */
enum { SITE_PREFIX_LEN = 48 };

typedef struct {
    struct nlmsghdr header;
    struct rtmsg route;
    struct rtattr attribute;
    uint8_t destination[sizeof(struct in6_addr)];
} route_message;

int route_open(error *err)
{
    int routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    /* Once connected to the kernel, it takes messages from nobody else. */
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    if (routes < 0 || connect(routes, (struct sockaddr *)&kernel, sizeof kernel) < 0) {
        error_errno(err, errno, "open the routing table");
        fd_close(&routes);
    }
    return routes;
}

route_kind route_find(int routes, ip_address address)
{
    bool is_v4 = ip_is_v4(address);
    struct in6_addr bytes = ip_to_bytes(address);
    uint8_t len = is_v4 ? sizeof(struct in_addr) : sizeof bytes;
    route_message question = {
        .header = {offsetof(route_message, destination) + len, RTM_GETROUTE, NLM_F_REQUEST,
                   .nlmsg_seq = (uint32_t)address},
        .route = {.rtm_family = is_v4 ? AF_INET : AF_INET6,
                  .rtm_dst_len = len * 8,
                  .rtm_flags = is_v4 ? 0 : RTM_F_FIB_MATCH},
        .attribute = {RTA_LENGTH(len), RTA_DST},
    };
    memcpy(question.destination, bytes.s6_addr + sizeof bytes - len, len);
    /* The kernel has answered by the time that send returns. The answer's tail is cut off. */
    route_message answer;
    if (send(routes, &question, question.header.nlmsg_len, 0) < 0 ||
        recv(routes, &answer, sizeof answer, 0) != sizeof answer ||
        answer.header.nlmsg_seq != question.header.nlmsg_seq)
        return ROUTE_LOCAL;
    if (answer.header.nlmsg_type != RTM_NEWROUTE)
        return ROUTE_NONE;
    return answer.route.rtm_type == RTN_UNICAST &&
                   (is_v4 || answer.route.rtm_dst_len < SITE_PREFIX_LEN)
               ? ROUTE_LEAVES
               : ROUTE_LOCAL;
}

int route_watch(error *err)
{
    static const int groups[] = {RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE};
    int watch = route_open(err);
    for (size_t i = 0; watch >= 0 && i < ARRAY_LEN(groups); i++) {
        if (setsockopt(watch, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &groups[i], sizeof(int)) < 0) {
            error_errno(err, errno, "watch the routing table");
            fd_close(&watch);
        }
    }
    return watch;
}

void route_discard_changes(int watch)
{
    while (recv(watch, NULL, 0, 0) >= 0) {
    }
}
