/* A gear hash: each byte shifts it left, so its top bits depend on the last 64 bytes alone. */
#include "cluster/chunker.h"

/* A cut falls about every 256 KiB past the minimum. */
enum { CUT_BITS = 18 };

/* Any fixed scattering will do. Another one would make every copy be sent whole once more. */
static uint64_t scatter(uint64_t byte)
{
    uint64_t value = (byte + 1) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 29) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ value >> 32;
}

size_t chunker_cut(span bytes)
{
    uint64_t gears[UINT8_MAX + 1];
    for (size_t i = 0; i <= UINT8_MAX; i++)
        gears[i] = scatter(i);
    span window = span_head(bytes, CHUNK_MAX_BYTES);
    uint64_t hash = 0;
    for (size_t i = CHUNK_MIN_BYTES; i < window.len; i++) {
        hash = (hash << 1) + gears[(uint8_t)window.data[i]];
        if (hash >> (64 - CUT_BITS) == 0)
            return i + 1;
    }
    return window.len;
}
