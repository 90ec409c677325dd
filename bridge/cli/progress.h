/* A progress bar for one file, on standard error, and only if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *label;
    int64_t total_bytes; /* 0 if unknown */
    int64_t done_bytes;
    int64_t started_ms;
    int64_t drawn_ms;
    bool is_shown;
} progress;

progress progress_begin(const char *label, int64_t total_bytes, bool is_wanted);
void progress_advance(progress *p, int64_t bytes);

/* Leaves the bar as it stands, and ends its line. */
void progress_end(progress *p);
