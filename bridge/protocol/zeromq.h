/* How the command line sets up cellbridge-zeromq, which serves a context to ZeroMQ clients.
 *
 * The command line listens on an abstract socket, and posts {name, secret, held?, context_id?,
 * language?} to /contexts/sockets. The server opens a routed link to the supervisor (see
 * protocol/jupyter_link.h), connects to that socket, and sends FRAME_JSON {secret} with the
 * link's descriptor. So the link needs the server no longer.
 *
 * The command line then starts the program with the descriptors below. On ZEROMQ_OWNER_FD:
 *
 *   owner    FRAME_JSON: the connection file
 *   program  FRAME_JSON {} once it serves, or FRAME_ERROR
 *   program  FRAME_END {restart}, at a shutdown_request on a held link
 *
 * The program ends when that connection closes, or the link does. */
#pragma once

#define ZEROMQ_PROGRAM "cellbridge-zeromq"

/* The abstract socket has this name, followed by the digits that were posted. */
#define ZEROMQ_SOCKET_PREFIX "cellbridge-link-"
enum { ZEROMQ_NAME_DIGITS = 32, ZEROMQ_SECRET_DIGITS = 64 };

/* The five listening sockets come last, in channel order. */
enum { ZEROMQ_OWNER_FD = 3, ZEROMQ_LINK_FD, ZEROMQ_FIRST_LISTENER_FD };

/* The most that any of these JSON frames may have. */
enum { ZEROMQ_MAX_JSON_BYTES = 4096 };
