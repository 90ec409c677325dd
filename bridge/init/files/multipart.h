/* A multipart/form-data body (RFC 7578), parsed as it arrives and in bounded memory. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* A callback that returns false stops the parse. A part ends when the next begins, or the form. */
typedef struct {
    /* filename is NULL if the part has none. */
    bool (*on_part)(void *data, const char *name, const char *filename, error *err);
    bool (*on_content)(void *data, span bytes, error *err);
} multipart_handlers;

typedef struct multipart multipart;

/* content_type is the whole header, with its boundary. handlers must outlive the parser. */
multipart *multipart_new(const char *content_type, const multipart_handlers *handlers, void *data,
                         error *err);
void multipart_free(multipart *m);

MUST_CHECK bool multipart_feed(multipart *m, span bytes, error *err);

/* Fails unless the closing boundary has been seen. */
MUST_CHECK bool multipart_finish(const multipart *m, error *err);
