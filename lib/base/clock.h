/* Time, as numbers and as text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum { NS_PER_MS = 1000 * 1000, CLOCK_TEXT_SIZE = 32 };

int64_t clock_monotonic_ns(void);
int64_t clock_epoch_ns(void);

static inline int64_t clock_monotonic_ms(void)
{
    return clock_monotonic_ns() / NS_PER_MS;
}

static inline int64_t clock_epoch_ms(void)
{
    return clock_epoch_ns() / NS_PER_MS;
}

static inline bool clock_is_earlier(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

/* Writes RFC 3339 in UTC, as 2026-01-01T00:00:00.000000Z, and returns text. */
char *clock_format_us(int64_t epoch_us, char text[CLOCK_TEXT_SIZE]);
