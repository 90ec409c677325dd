#include "network/lookup.h"

#include "protocol/network.h"

#include <netdb.h>

static ip_address address_of(const struct addrinfo *entry)
{
    const void *socket_address = entry->ai_addr;
    if (entry->ai_family == AF_INET6)
        return ip_from_bytes(&((const struct sockaddr_in6 *)socket_address)->sin6_addr,
                             sizeof(struct in6_addr));
    return IP_V4(ntohl(((const struct sockaddr_in *)socket_address)->sin_addr.s_addr));
}

lookup lookup_name(const char *name, int family)
{
    struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM};
    struct addrinfo *entries = NULL;
    lookup found = {.failure = getaddrinfo(name, NULL, &hints, &entries)};
    for (struct addrinfo *e = entries; e && found.count < LOOKUP_MAX_ADDRESSES; e = e->ai_next) {
        ip_address address = address_of(e);
        /* To the host these are private addresses like any other, and the subnet's own
         * is closed. */
        if (address - IP_V4(NETWORK_SUBNET) < NETWORK_SUBNET_SIZE)
            address = IP_V4(NETWORK_SUBNET);
        found.addresses[found.count++] =
            address == IP_V4(INADDR_LOOPBACK) ? IP_V4(NETWORK_HOST) : address;
    }
    if (entries)
        freeaddrinfo(entries);
    return found;
}
