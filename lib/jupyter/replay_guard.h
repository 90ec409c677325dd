/* The signatures seen lately, in bounded memory. All zeros is an empty guard. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* At least this many are remembered, and at most twice as many. */
enum { REPLAY_WINDOW = 16384 };

typedef struct {
    uint64_t *slots;
    size_t capacity;
    size_t count;
} replay_set;

typedef struct {
    replay_set recent;
    replay_set older;
} replay_guard;

/* Returns whether the fingerprint is new, and remembers it. Its bits must be evenly spread. */
bool replay_guard_admit(replay_guard *guard, uint64_t fingerprint);

void replay_guard_release(replay_guard *guard);
