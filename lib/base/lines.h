/* Cuts a stream of bytes into lines, in time linear in its length. All zeros is an empty one. */
#pragma once

#include "base/buffer.h"

typedef struct {
    buffer pending;  /* add what arrives to this, and bound its length */
    size_t searched; /* private: bytes of pending that hold no line break */
    size_t taken;    /* private: the length of the line last returned */
} lines;

#define AUTO_LINES AUTO(lines_release)

/* The next whole line, without its "\n". It is valid until the next call or addition. */
bool lines_next(lines *l, span *line);

/* Frees the memory and leaves an empty one. */
void lines_release(lines *l);
