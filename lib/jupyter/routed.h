/* A message as bytes between two of our processes: unsigned, with its channel and its routes.
 *
 * In 32 bits each come the channel, the number of routes, the number of buffers, and the lengths of
 * the routes, header, parent, metadata and buffers. Their bytes follow, and the rest is the
 * content, which may be large and so is sent from where it lies. */
#pragma once

#include "jupyter/connection.h"
#include "jupyter/message.h"

/* Appends all that comes before the content. */
void routed_write_head(channel_kind kind, const message_parts *parts, buffer *out);

/* Fills *parts, which borrows from `bytes` and from the result, which the caller frees. */
span *routed_read(span bytes, channel_kind *kind, message_parts *parts, error *err);
