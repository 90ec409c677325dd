#include "isolation/linux/netdev.h"

#include "base/file.h"
#include "protocol/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/if_tun.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#define TAP "eth0"

static struct ifreq request_for(const char *name)
{
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    return request;
}

static struct sockaddr socket_address(const char *dotted)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr(dotted)}};
    struct sockaddr generic;
    memcpy(&generic, &address, sizeof generic);
    return generic;
}

bool netdev_raise(const char *name, error *err)
{
    AUTO_FD int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = request_for(name);
    request.ifr_flags = IFF_UP;
    return ioctl(control, SIOCSIFFLAGS, &request) == 0 ||
           error_errno(err, errno, "bring up %s", name);
}

bool netdev_can_make_tap(void)
{
    return access("/dev/net/tun", R_OK | W_OK) == 0;
}

/* They go to the multicast addresses 33:33:00:..., and neighbour discovery to 33:33:ff:.... */
static bool drop_announcements(int tap)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x33330000, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, 0), BPF_STMT(BPF_RET | BPF_K, ~0U)};
    /* A host without IPv6 has no such file. */
    file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/" TAP "/accept_dad", SPAN("0"), 0, NULL);
    return ioctl(tap, TUNATTACHFILTER, &(struct sock_fprog){ARRAY_LEN(steps), steps}) == 0;
}

int netdev_new_tap(error *err)
{
    AUTO_FD int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    struct ifreq request = request_for(TAP);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 || ioctl(tap, TUNSETPERSIST, 1) < 0 ||
        !drop_announcements(tap)) {
        error_errno(err, errno, "make the device " TAP);
        return -1;
    }
    return TAKE_FD(tap);
}

/* If the host's kernel has it. */
static void add_ipv6(void)
{
    AUTO_FD int control = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int index = (int)if_nametoindex(TAP);
    struct in6_ifreq own = {.ifr6_prefixlen = NETWORK_PREFIX_LEN6, .ifr6_ifindex = index};
    struct in6_rtmsg route = {.rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = index};
    inet_pton(AF_INET6, NETWORK_OWN_ADDRESS6, &own.ifr6_addr);
    inet_pton(AF_INET6, NETWORK_HOST_ADDRESS6, &route.rtmsg_gateway);
    if (ioctl(control, SIOCSIFADDR, &own) == 0)
        ioctl(control, SIOCADDRT, &route);
}

bool netdev_configure_tap(error *err)
{
    AUTO_FD int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq size = request_for(TAP);
    struct ifreq own = size;
    struct ifreq mask = size;
    size.ifr_mtu = NETWORK_MTU;
    own.ifr_addr = socket_address(NETWORK_OWN_ADDRESS);
    mask.ifr_netmask = socket_address("255.255.255.0");
    if (ioctl(control, SIOCSIFMTU, &size) < 0 || ioctl(control, SIOCSIFADDR, &own) < 0 ||
        ioctl(control, SIOCSIFNETMASK, &mask) < 0)
        return error_errno(err, errno, "give " TAP " an address");
    if (!netdev_raise(TAP, err))
        return false;
    add_ipv6();
    struct rtentry route = {.rt_dst = socket_address("0.0.0.0"),
                            .rt_genmask = socket_address("0.0.0.0"),
                            .rt_gateway = socket_address(NETWORK_HOST_ADDRESS),
                            .rt_flags = RTF_UP | RTF_GATEWAY};
    return ioctl(control, SIOCADDRT, &route) == 0 || error_errno(err, errno, "add a route");
}
