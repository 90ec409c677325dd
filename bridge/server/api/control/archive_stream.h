/* Joins a request to the worker that writes or reads its archive. */
#pragma once

#include "base/byte_stream.h"
#include "server/api/api.h"

typedef struct {
    byte_stream *near; /* the loop's end; NULL once closed */
    int far;           /* the worker's end, which blocks */
} archive_stream;

/* ERR_BUSY if too many workers are taken up already. */
MUST_CHECK bool archive_stream_open(api *a, archive_stream *stream,
                                    const byte_stream_handlers *handlers, void *owner, error *err);

/* Once the worker is done. The near end can still read what it wrote. */
void archive_stream_close_far(api *a, archive_stream *stream);
