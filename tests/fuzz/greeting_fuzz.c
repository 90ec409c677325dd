/* Once the first bytes of a connection have named a site, more bytes name no other. */
#include "network/greeting.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span bytes = {(const char *)data, size};
    greeting whole = greeting_read(bytes);
    greeting half = greeting_read(span_head(bytes, size / 2));
    assert(!whole.name[strspn(whole.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")]);
    assert(!*half.name || strcmp(half.name, whole.name) == 0);
    return 0;
}
