/* Sizes and lengths of time, as people read and write them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct {
    char text[32];
} units_text;

/* "912 B", "1.5 MB". */
units_text units_size(int64_t bytes);

/* The time since an RFC 3339 moment in UTC, as "45s", "3h" or "12d"; "-" if it is NULL or not
 * one. */
units_text units_age(const char *moment);

/* A whole number of seconds, or one that ends in s, m, h or d. */
MUST_CHECK bool units_parse_duration(const char *text, int64_t *seconds, error *err);

/* An RFC 3339 moment to the second; "-" if it is NULL. */
units_text units_moment(const char *moment);

/* The seconds since the epoch of a moment that units_moment could give, or of a date in UTC. */
MUST_CHECK bool units_parse_time(const char *text, int64_t *epoch_s);
/* The same, or a length of time with its unit, which counts back from now. */
MUST_CHECK bool units_parse_moment(const char *text, int64_t *epoch_s, error *err);
