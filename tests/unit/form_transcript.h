/* Writes what the form parser reports as "<name|filename>content", for comparing. */
#pragma once

#include "init/files/multipart.h"

static inline bool on_part(void *transcript, const char *name, const char *filename, error *err)
{
    (void)err;
    buffer_printf(transcript, "<%s|%s>", name, filename ? filename : "none");
    return true;
}

static inline bool on_content(void *transcript, span bytes, error *err)
{
    (void)err;
    buffer_add(transcript, bytes);
    return true;
}

/* Feeds the body in pieces of that length, and ends the form. */
static inline bool feed_in_pieces(multipart *m, span body, size_t piece_len, error *err)
{
    for (; body.len > 0; body = span_after(body, piece_len)) {
        if (!multipart_feed(m, span_head(body, piece_len), err))
            return false;
    }
    return multipart_finish(m, err);
}

static const multipart_handlers transcribe = {on_part, on_content};
