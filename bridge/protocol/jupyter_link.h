/* The supervisor's call for Jupyter clients, in the notation of protocol/supervisor.h. */
#pragma once

#include "jupyter/message.h"

/* {context_id?, language?, framing: "legacy" | "v1" | "routed", held?} -> FRAME_JSON {context_id}
 * once attached. From then on both sides send messages until either closes. FRAME_ERROR says why
 * the supervisor did.
 *
 * "legacy" and "v1" are for one WebSocket client: a text message is a FRAME_JSON, and a binary one
 * a FRAME_DATA.
 *
 * "routed" is for all the ZeroMQ clients of one connection file. A FRAME_DATA is a message as in
 * jupyter/routed.h, and a reply or prompt has the routes of its request. A FRAME_JSON is {event}:
 *
 *   iopub_overflow     From the supervisor: the caller is too far behind, and misses output here.
 *   prompt_abandoned   From the caller: nobody will answer the open prompt.
 *   message_dropped, jupyter_client_dropped
 *                      From the caller, with `cause` and perhaps `channel`, for the log.
 *
 * If `held`, a shutdown_request never reaches the kernel: it is answered, and then reported as
 * FRAME_END {restart}. */
#define OP_JUPYTER_LINK "jupyter_link"

/* Room for a whole message and its framing. */
enum { JUPYTER_LINK_MAX_FRAME_BYTES = MESSAGE_MAX_BYTES + 64 * 1024 };
