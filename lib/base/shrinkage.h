/* Notices when an amount, such as the free disk, has fallen well below its peak. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* *peak starts as 0. After a true, falls are counted from `amount`. */
static inline bool shrinkage_note(uint64_t *peak, uint64_t amount, uint64_t notable_fall)
{
    bool has_shrunk = amount + notable_fall < *peak;
    if (has_shrunk || amount > *peak)
        *peak = amount;
    return has_shrunk;
}
