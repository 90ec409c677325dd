/* A question's name holds nothing but a host's name, and its answer fits any client. */
#include "network/dns.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    dns_question q;
    if (!dns_read_question((span){(const char *)data, size}, &q))
        return 0;
    assert(!q.name[strspn(q.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")]);
    AUTO_BUFFER buffer answer = {0};
    dns_write_answer(&q, ns_r_noerror, &(lookup){.count = LOOKUP_MAX_ADDRESSES}, &answer);
    assert(answer.len <= NS_PACKETSZ);
    return 0;
}
