/* A moment on the monotonic clock, in milliseconds, by which something must end. */
#pragma once

#include "base/clock.h"

#include <limits.h>
#include <stdbool.h>

#define DEADLINE_NEVER INT64_MAX

static inline bool deadline_has_passed(int64_t deadline_ms)
{
    return clock_monotonic_ms() >= deadline_ms;
}

static inline void deadline_postpone(int64_t *deadline_ms, int64_t by_ms)
{
    if (*deadline_ms != DEADLINE_NEVER)
        *deadline_ms += by_ms;
}

static inline int64_t deadline_sooner(int64_t a_ms, int64_t b_ms)
{
    return a_ms < b_ms ? a_ms : b_ms;
}

/* The timeout for a poll that should last until the deadline. */
static inline int deadline_poll_ms(int64_t deadline_ms)
{
    if (deadline_ms == DEADLINE_NEVER)
        return -1;
    int64_t left_ms = deadline_ms - clock_monotonic_ms();
    return left_ms < 0 ? 0 : left_ms > INT_MAX ? INT_MAX : (int)left_ms;
}
