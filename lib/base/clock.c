#include "base/clock.h"

#include <time.h>

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

int64_t clock_monotonic_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

int64_t clock_epoch_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

char *clock_format_us(int64_t epoch_us, char text[CLOCK_TEXT_SIZE])
{
    time_t seconds = epoch_us / 1000000;
    struct tm parts;
    size_t len =
        strftime(text, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S.000000Z", gmtime_r(&seconds, &parts));
    for (int64_t us = epoch_us % 1000000; len > 0 && us > 0; us /= 10)
        text[--len - 1] = (char)('0' + us % 10);
    return text;
}
