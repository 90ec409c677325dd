/* Borrowed bytes with a length. Not NUL-terminated. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    const char *data;
    size_t len;
} span;

#define SPAN(literal) ((span){"" literal, sizeof(literal) - 1})
/* The arguments for a "%.*s". */
#define SPAN_ARGS(s) (int)(s).len, (s).data

static inline span span_of(const char *text)
{
    return (span){text, strlen(text)};
}

static inline bool span_equal(span a, span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool span_is(span s, const char *text)
{
    return span_equal(s, span_of(text));
}

/* At most the first len bytes. */
static inline span span_head(span s, size_t len)
{
    return (span){s.data, len < s.len ? len : s.len};
}

/* What follows the first len bytes; empty if there are fewer. */
static inline span span_after(span s, size_t len)
{
    return len < s.len ? (span){s.data + len, s.len - len} : (span){"", 0};
}

/* Moves the first len bytes of *rest to *taken. False if there were fewer. */
static inline bool span_take(span *rest, size_t len, span *taken)
{
    *taken = span_head(*rest, len);
    *rest = span_after(*rest, len);
    return taken->len == len;
}

static inline bool span_starts_with(span s, const char *prefix)
{
    return span_is(span_head(s, strlen(prefix)), prefix);
}
