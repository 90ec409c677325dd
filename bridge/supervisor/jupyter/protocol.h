/* The supervisor's calls for Jupyter clients, in the notation of supervisor/protocol.h. */
#pragma once

#include "jupyter/message.h"

/* {context_id, framing: "legacy" | "v1"} -> FRAME_JSON {} once attached. From then on both sides
 * send WebSocket messages, a text one as FRAME_JSON and a binary one as FRAME_DATA, until either
 * closes. FRAME_ERROR says why the supervisor did. */
#define OP_JUPYTER_LINK "jupyter_link"

/* Room for a whole message and its framing. */
enum { JUPYTER_LINK_MAX_FRAME_BYTES = MESSAGE_MAX_BYTES + 64 * 1024 };

/* {context_id?, language?, secret, held?} -> FRAME_JSON {}. The caller then sends FRAME_END with
 * one descriptor -> {context_id}.
 *
 * Serves a context on ZeroMQ sockets that a program on the host has made, so that they have its
 * owner, addresses and network namespace. The descriptor is a connection to that program:
 *
 *   supervisor  FRAME_JSON {secret}
 *   program     FRAME_JSON: a connection file, with its five listening sockets in channel order
 *   supervisor  FRAME_JSON {}, or FRAME_ERROR
 *
 * The sockets then last as long as the context. If `held`, they close with this connection, and a
 * shutdown_request never reaches the kernel: it is answered, and reported as FRAME_END {restart}.
 */
#define OP_JUPYTER_FRONT "jupyter_front"

/* The program listens on the abstract Unix socket of this name plus JUPYTER_FRONT_NAME_DIGITS. */
#define JUPYTER_FRONT_NAME_PREFIX "cellbridge-front-"
enum { JUPYTER_FRONT_NAME_DIGITS = 32 };
