/* Joins a request to the worker that writes or reads its archive. */
#pragma once

#include "base/byte_stream.h"
#include "server/api/api.h"

typedef struct {
    byte_stream *near; /* the loop's end; NULL once closed */
    int far;           /* the worker's end, which blocks */
} archive_stream;

/* ERR_BUSY if too many workers are taken up already. */
MUST_CHECK bool archive_stream_open(const api_request *request, archive_stream *stream,
                                    const byte_stream_handlers *handlers, void *owner, error *err);

/* Once the worker is done. The near end can still read what it wrote. */
void archive_stream_close_far(const api_request *request, archive_stream *stream);

/* Reads ?identity=. Only the operator may ask for it: an archive then holds the secrets that every
 * key's tokens are made from, or chooses ids. */
MUST_CHECK bool archive_stream_read_identity(const api_request *request, bool *out, error *err);
