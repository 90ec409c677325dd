/* The decoder turns a result's HTML, images or Plotly figure into what a model takes. Those are
 * hostile, so it runs inside a sandbox as `user`, within that sandbox's limits and its own. What it
 * says is hostile too.
 *
 * The server opens a supervisor call {"op": OP_DECODE}, and the decoder takes over the connection:
 *
 *   decoder  FRAME_JSON {"draws_svg": bool}
 *   and then for each result,
 *   server   FRAME_DATA..., which together are its event; FRAME_END {"images": how many at most}
 *   decoder  FRAME_DATA with text, and FRAME_JSON {"mime_type", "caption", "data": base64} for an
 *            image, in the order to be shown; FRAME_END {}
 *
 * If the decoder dies, or cannot be started, the supervisor sends FRAME_ERROR. */
#pragma once

#include "base/paths.h"

#define OP_DECODE "decode"
#define DECODER_PROGRAM PATHS_RUNTIME_MOUNT "/bin/decoder"

enum {
    /* What comes out. */
    DECODER_MAX_SIDE = 1568,
    DECODER_MAX_IMAGE_BYTES = 1000 * 1000,
    DECODER_MAX_FRAME_BYTES = 2 * 1024 * 1024,
    /* What one result may take. */
    DECODER_MAX_EVENT_BYTES = 272 * 1024 * 1024,
    DECODER_MAX_MEGAPIXELS = 500,
    DECODER_MAX_MEMORY_MB = 2048,
    DECODER_TIMEOUT_S = 20,
};
