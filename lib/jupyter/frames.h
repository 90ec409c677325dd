/* How a message lies in the frames of a multipart ZeroMQ message:
 * routes, delimiter, signature, header, parent, metadata, content, buffers. */
#pragma once

#include "jupyter/session.h"

enum { FRAMES_MAX_COUNT = MESSAGE_MAX_ROUTES + 6 + MESSAGE_MAX_BUFFERS };

/* Returns false to stop. */
typedef bool frame_sink_fn(void *data, span frame, bool last);

/* Signs the parts and gives each frame to the sink. */
bool frames_join(const session *s, const message_parts *parts, frame_sink_fn *sink, void *data);

/* Finds the parts and checks their signature. Both results borrow from `frames`. */
MUST_CHECK bool frames_split(const session *s, const span *frames, size_t count,
                             message_parts *parts, span *signature, error *err);
