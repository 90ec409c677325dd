/* A call to a supervisor or an init, relayed over a WebSocket with back-pressure both ways.
 *
 * FRAME_JSON is a text message and FRAME_DATA a binary one. The socket closes with status 1000 when
 * the call ends, and else with the cause as its reason. */
#pragma once

#include "ipc/peer.h"
#include "server/api/api.h"

/* A browser that offers a token as a sub-protocol needs one of those that it offers agreed on. */
#define SOCKET_PROTOCOL "cellbridge"

typedef struct {
    const char *protocol;     /* agreed on if the client offers it */
    bool only_sends;          /* the client's messages are dropped */
    size_t max_message_bytes; /* of the client's; 0 means 64 KiB */
    size_t max_frame_len;     /* 0 means 1 MiB */
} socket_style;

/* Takes a connection on which the call has been sent, and finishes the request. */
void socket_relay_start(api_request *request, const socket_style *style, peer *connection);
