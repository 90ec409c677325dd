#include "isolation/linux/netdev.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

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

int netdev_new_tap(const char *name, error *err)
{
    AUTO_FD int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    struct ifreq request = request_for(name);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 || ioctl(tap, TUNSETPERSIST, 1) < 0) {
        error_errno(err, errno, "make the device %s", name);
        return -1;
    }
    return TAKE_FD(tap);
}

bool netdev_configure(const char *name, int mtu, const char *address, const char *gateway,
                      error *err)
{
    AUTO_FD int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq size = request_for(name);
    struct ifreq own = size;
    struct ifreq mask = size;
    size.ifr_mtu = mtu;
    own.ifr_addr = socket_address(address);
    mask.ifr_netmask = socket_address("255.255.255.0");
    if (ioctl(control, SIOCSIFMTU, &size) < 0 || ioctl(control, SIOCSIFADDR, &own) < 0 ||
        ioctl(control, SIOCSIFNETMASK, &mask) < 0)
        return error_errno(err, errno, "give %s an address", name);
    struct rtentry route = {.rt_dst = socket_address("0.0.0.0"),
                            .rt_genmask = socket_address("0.0.0.0"),
                            .rt_gateway = socket_address(gateway),
                            .rt_flags = RTF_UP | RTF_GATEWAY};
    return netdev_raise(name, err) &&
           (ioctl(control, SIOCADDRT, &route) == 0 || error_errno(err, errno, "add a route"));
}
