/* The clock that Linux stamps files with, which lags the real one by up to a tick. */
#pragma once

#include "base/clock.h"

#include <sys/stat.h>
#include <time.h>

static inline int64_t file_time_ns(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000 * NS_PER_MS + time.tv_nsec;
}

/* No file changed from now on gets an earlier time. */
static inline int64_t file_time_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return file_time_ns(now);
}

static inline int64_t file_time_changed_ns(const struct stat *status)
{
    return file_time_ns(status->st_ctim);
}
