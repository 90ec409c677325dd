/* An IPv4 or IPv6 address as one number. IPv4 lies in ::ffff:0:0/96, where IPv6 maps it. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned __int128 ip_address;

/* From host byte order. */
#define IP_V4(number) ((ip_address)0xFFFF << 32 | (uint32_t)(number))

static inline bool ip_is_v4(ip_address address)
{
    return address >> 32 == 0xFFFF;
}

/* Both are for network byte order. IPv4 is the last 4 of the 16 bytes. */
ip_address ip_from_bytes(const void *bytes, size_t len);
struct in6_addr ip_to_bytes(ip_address address);

bool ip_parse(const char *text, ip_address *out);
char *ip_format(ip_address address, char text[INET6_ADDRSTRLEN]);
