/* Loops over JSON strings take a block at a time: at once if it is plain, else byte by byte. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { JSON_BLOCK_LEN = 16 };

/* Whether a whole block lies before `end`, and is ASCII that a JSON string holds as it is. */
static inline bool json_block_is_plain(const char *at, const char *end)
{
    /* Signed, so that one comparison finds controls and non-ASCII. */
    signed char __attribute__((vector_size(JSON_BLOCK_LEN))) block, special;
    if (end - at < JSON_BLOCK_LEN)
        return false;
    memcpy(&block, at, sizeof block);
    special = (block < ' ') | (block == '"') | (block == '\\');
    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    return (halves[0] | halves[1]) == 0;
}

static inline const char *json_block_end(const char *at, const char *end)
{
    return end - at < JSON_BLOCK_LEN ? end : at + JSON_BLOCK_LEN;
}
