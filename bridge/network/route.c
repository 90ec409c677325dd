#include "network/route.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>

typedef struct {
    struct nlmsghdr header;
    struct rtmsg route;
    struct rtattr attribute;
    uint32_t destination;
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

bool route_leaves_host(int routes, uint32_t address)
{
    route_message question = {
        .header = {sizeof question, RTM_GETROUTE, NLM_F_REQUEST, .nlmsg_seq = address},
        .route = {.rtm_family = AF_INET, .rtm_dst_len = 32},
        .attribute = {RTA_LENGTH(sizeof address), RTA_DST},
        .destination = htonl(address),
    };
    /* The kernel has answered by the time that send returns. The answer's tail is cut off. */
    route_message answer;
    return send(routes, &question, sizeof question, 0) == sizeof question &&
           recv(routes, &answer, sizeof answer, 0) == sizeof answer &&
           answer.header.nlmsg_seq == address && answer.header.nlmsg_type == RTM_NEWROUTE &&
           answer.route.rtm_type == RTN_UNICAST;
}

int route_watch(error *err)
{
    int watch = route_open(err);
    int group = RTNLGRP_IPV4_ROUTE;
    if (watch >= 0 &&
        setsockopt(watch, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof group) < 0) {
        error_errno(err, errno, "watch the routing table");
        fd_close(&watch);
    }
    return watch;
}

void route_discard_changes(int watch)
{
    while (recv(watch, NULL, 0, 0) >= 0) {
    }
}
