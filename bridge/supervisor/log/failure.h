/* A kernel's report of an error, as plain text of bounded size. */
#pragma once

#include "base/buffer.h"

/* All zeros means that there is none. */
typedef struct {
    buffer name;
    buffer value;
    buffer traceback;
} failure;

/* Replaces *f with the ename, evalue and traceback of a message's content. It always has a name. */
void failure_read(failure *f, span content);
void failure_release(failure *f);

static inline bool failure_is_set(const failure *f)
{
    return f->name.len > 0;
}
