#include "network/dns.h"

#include <resolv.h>

/* Short, since nothing but a new question tells a new program of this sandbox what a name is. */
enum { TTL_S = 5 };

bool dns_read_question(span datagram, dns_question *out)
{
    const uint8_t *start = (const uint8_t *)datagram.data;
    HEADER header;
    char name[NS_MAXDNAME];
    if (datagram.len < sizeof header)
        return false;
    memcpy(&header, start, sizeof header);
    int name_len = dn_expand(start, start + datagram.len, start + sizeof header, name, sizeof name);
    size_t len = sizeof header + (size_t)name_len + NS_QFIXEDSZ;
    if (header.qr || header.opcode != ns_o_query || ntohs(header.qdcount) != 1 || name_len < 0 ||
        len > datagram.len)
        return false;
    uint16_t type_and_class[2];
    memcpy(type_and_class, start + len - NS_QFIXEDSZ, NS_QFIXEDSZ);
    uint16_t type = ntohs(type_and_class[1]) == ns_c_in ? ntohs(type_and_class[0]) : ns_t_invalid;
    out->message = span_head(datagram, len);
    out->family = type == ns_t_a ? AF_INET : type == ns_t_aaaa ? AF_INET6 : AF_UNSPEC;
    domain_read(span_of(name), out->name);
    return true;
}

void dns_write_answer(const dns_question *q, ns_rcode code, const lookup *found, buffer *out)
{
    uint16_t address_len = q->family == AF_INET ? NS_INADDRSZ : NS_IN6ADDRSZ;
    /* The name is a pointer to the question's. */
    const uint16_t record[] = {htons(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ),
                               htons(q->family == AF_INET ? ns_t_a : ns_t_aaaa),
                               htons(ns_c_in),
                               0,
                               htons(TTL_S),
                               htons(address_len)};
    size_t room = (NS_PACKETSZ - q->message.len) / (sizeof record + address_len);
    size_t count = found->count < room ? found->count : room;
    HEADER asked;
    memcpy(&asked, q->message.data, sizeof asked);
    HEADER header = {.id = asked.id,
                     .qr = 1,
                     .rd = asked.rd,
                     .ra = 1,
                     .rcode = code,
                     .qdcount = htons(1),
                     .ancount = htons((uint16_t)count)};
    buffer_append(out, &header, sizeof header);
    buffer_add(out, span_after(q->message, sizeof header));
    for (size_t i = 0; i < count; i++) {
        struct in6_addr bytes = ip_to_bytes(found->addresses[i]);
        buffer_append(out, record, sizeof record);
        buffer_append(out, bytes.s6_addr + sizeof bytes - address_len, address_len);
    }
}
