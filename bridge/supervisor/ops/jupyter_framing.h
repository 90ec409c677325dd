/* How a Jupyter message lies in a WebSocket message.
 *
 * legacy  Text: one JSON object. With buffers, binary: a count, then that many offsets, 32 bits big
 *         endian, of the object and the buffers.
 * v1      Binary: a count, then that many offsets, 64 bits little endian, of the channel's name,
 *         the four JSON parts, the buffers and the end. */
#pragma once

#include "jupyter/connection.h"
#include "jupyter/message.h"

typedef enum { FRAMING_LEGACY, FRAMING_V1 } framing;

/* Takes only the channels that a client may send on. */
message *framing_read(framing style, bool is_binary, span bytes, channel_kind *kind, error *err);

/* Appends to `out`. Fails if the legacy framing is asked of a part that is not JSON. */
MUST_CHECK bool framing_write(framing style, channel_kind kind, const message *msg, buffer *out,
                              bool *is_binary, error *err);
