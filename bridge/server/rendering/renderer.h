/* Feeds a stream of events to a rendering, by way of a decoder for the results that need one. A
 * long result passes through to the decoder as it arrives, so it is never held here. */
#pragma once

#include "render/rendering.h"
#include "server/rendering/decoder_link.h"

typedef struct renderer renderer;

/* `out` and the place's sandbox must outlive it. */
renderer *renderer_new(uv_loop_t *loop, decoder_place place, rendering *out,
                       void (*on_ready)(void *data), void *data);
void renderer_free(renderer *r);

/* True if every whole line so far is in the rendering. If not, hold back the rest until on_ready
 * fires, which it does on a later turn. */
bool renderer_feed(renderer *r, span bytes);
