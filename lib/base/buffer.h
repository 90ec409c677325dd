/* A growing run of bytes that also serves as a queue. All zeros is an empty buffer. */
#pragma once

#include "base/cleanup.h"
#include "base/span.h"

#include <stdint.h>

typedef struct {
    char *data; /* the first unconsumed byte */
    size_t len;
    size_t consumed; /* private: bytes allocated before data */
    size_t capacity; /* private: bytes allocated from data on */
} buffer;

#define AUTO_BUFFER AUTO(buffer_release)

/* Frees the memory and leaves an empty buffer. */
void buffer_release(buffer *b);

/* Room for len more bytes, at the end. Add what you write to b->len. */
__attribute__((returns_nonnull)) char *buffer_reserve(buffer *b, size_t len);

void buffer_append(buffer *b, const void *data, size_t len);
void buffer_printf(buffer *b, const char *format, ...) PRINTF_LIKE(2);

/* In decimal. For the path of every cell, where printf is a large part of the work. */
void buffer_add_integer(buffer *b, uint64_t number);

/* Drops len bytes from the front, in constant time. */
void buffer_consume(buffer *b, size_t len);

/* Empties the buffer, and gives back its memory if that is large. */
void buffer_clear(buffer *b);

/* The content with a NUL after it, valid until the next change. */
const char *buffer_string(buffer *b);

/* The same as a string for the caller to free. Leaves an empty buffer. */
char *buffer_take_string(buffer *b);

static inline span buffer_span(const buffer *b)
{
    return (span){b->data ? b->data : "", b->len};
}

static inline void buffer_add(buffer *b, span bytes)
{
    buffer_append(b, bytes.data, bytes.len);
}

static inline void buffer_add_text(buffer *b, const char *text)
{
    buffer_add(b, span_of(text));
}
