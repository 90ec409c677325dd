#include "base/buffer.h"

#include "base/alloc.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

enum { FIRST_CAPACITY = 256, KEPT_CAPACITY = 1024 * 1024 };

static char *allocation(const buffer *b)
{
    return b->data ? b->data - b->consumed : NULL;
}

static void move_to_front(buffer *b)
{
    if (b->consumed == 0)
        return;
    b->data = memmove(allocation(b), b->data, b->len);
    b->capacity += b->consumed;
    b->consumed = 0;
}

void buffer_release(buffer *b)
{
    free(allocation(b));
    *b = (buffer){0};
}

char *buffer_reserve(buffer *b, size_t len)
{
    /* Moving only once half is consumed keeps use as a queue linear. */
    if (b->capacity - b->len < len && b->consumed >= b->len)
        move_to_front(b);
    if (!b->data || b->capacity - b->len < len) {
        size_t grown = b->capacity ? b->capacity * 2 : FIRST_CAPACITY;
        b->capacity = grown < b->len + len ? b->len + len : grown;
        b->data = (char *)xrealloc(allocation(b), b->consumed + b->capacity) + b->consumed;
    }
    return b->data + b->len;
}

void buffer_append(buffer *b, const void *data, size_t len)
{
    if (len == 0)
        return;
    memcpy(buffer_reserve(b, len), data, len);
    b->len += len;
}

void buffer_printf(buffer *b, const char *format, ...)
{
    for (size_t room = FIRST_CAPACITY;;) {
        va_list args;
        va_start(args, format);
        int len = vsnprintf(buffer_reserve(b, room), room, format, args);
        va_end(args);
        assert(len >= 0);
        if ((size_t)len < room) {
            b->len += (size_t)len;
            return;
        }
        room = (size_t)len + 1;
    }
}

void buffer_add_integer(buffer *b, uint64_t number)
{
    char digits[20];
    size_t start = sizeof digits;
    do
        digits[--start] = (char)('0' + number % 10);
    while (number /= 10);
    buffer_append(b, digits + start, sizeof digits - start);
}

void buffer_consume(buffer *b, size_t len)
{
    assert(len <= b->len);
    if (len == 0)
        return;
    b->data += len;
    b->len -= len;
    b->consumed += len;
    b->capacity -= len;
    if (b->len == 0)
        move_to_front(b);
}

void buffer_clear(buffer *b)
{
    if (b->consumed + b->capacity > KEPT_CAPACITY)
        buffer_release(b);
    else
        buffer_consume(b, b->len);
}

const char *buffer_string(buffer *b)
{
    *buffer_reserve(b, 1) = '\0';
    return b->data;
}

char *buffer_take_string(buffer *b)
{
    move_to_front(b);
    buffer_string(b);
    char *text = b->data;
    *b = (buffer){0};
    return text;
}
