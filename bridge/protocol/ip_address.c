#include "protocol/ip_address.h"

ip_address ip_from_bytes(const void *bytes, size_t len)
{
    ip_address address = 0;
    for (size_t i = 0; i < len; i++)
        address = address << 8 | ((const uint8_t *)bytes)[i];
    return len == sizeof(struct in_addr) ? IP_V4(address) : address;
}

struct in6_addr ip_to_bytes(ip_address address)
{
    struct in6_addr bytes;
    for (size_t i = sizeof bytes; i > 0; i--, address >>= 8)
        bytes.s6_addr[i - 1] = (uint8_t)address;
    return bytes;
}

bool ip_parse(const char *text, ip_address *out)
{
    struct in6_addr bytes;
    if (inet_pton(AF_INET, text, &bytes) == 1)
        *out = ip_from_bytes(&bytes, sizeof(struct in_addr));
    else if (inet_pton(AF_INET6, text, &bytes) == 1)
        *out = ip_from_bytes(&bytes, sizeof bytes);
    else
        return false;
    return true;
}

char *ip_format(ip_address address, char text[INET6_ADDRSTRLEN])
{
    struct in6_addr bytes = ip_to_bytes(address);
    if (ip_is_v4(address))
        inet_ntop(AF_INET, &bytes.s6_addr32[3], text, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &bytes, text, INET6_ADDRSTRLEN);
    return text;
}
